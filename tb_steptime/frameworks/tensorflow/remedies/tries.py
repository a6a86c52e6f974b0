"""The edits and values of TensorFlow and Keras that only `fix --verify` offers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....edits import calls, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, differ, walk
from ....model import records
from ....remedies import searches, traceable, tries
from ....remedies.facts import lines_of, options, version
from ....remedies.fix import Search
from ....remedies.searches import COMPUTE, WORTH_COMPILING_S, takes
from ....store.run import Run
from . import functions, saves

_BUILT_ONCE = """\
def {name}(session, build, *arrays, built={{}}):
    \"""Runs `build(*arrays)`. Its ops are made once, on placeholders.\"""
    key = (session.graph, build.__code__, *((each.shape, each.dtype) for each in arrays))
    if key not in built:
        inputs = [{tf}.compat.v1.placeholder(each.dtype, each.shape) for each in arrays]
        built[key] = inputs, build(*inputs)
    inputs, output = built[key]
    return session.run(output, dict(zip(inputs, arrays)))

"""
_PLAIN_FIT = {"x", "y", "epochs", "batch_size", "verbose"}


def _built_once(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, where, "run", "get_value", "eval")
        if len(call.args) != 1 or call.keywords or not walk(call.args[0], ast.Call):
            raise Refusal(f"{where} doesn't build ops only to run them")
        scope, value = scopes.scope_of(script, call), call.args[0]
        moving = scopes.moving(script, *scopes.loops_around(script, call))
        moving |= set(scopes.bound(scope.args)) if isinstance(scope, ast.FunctionDef) else set()
        arrays = ", ".join(sorted(scopes.reads(value) & moving))
        session = script.source(calls.receiver(call))
        session += ".get_session()" * (calls.name_of(call) != "run")
        name = scopes.fresh_name(script, "run_built_once")
        tf, imports = scopes.imported(script, call, "tensorflow", "tf")
        code = _BUILT_ONCE.format(name=name, tf=tf)
        yield from (*imports, script.insert_before(scopes.outermost(script, call), code))
        parts = session, f"lambda {arrays}: {script.source(value)}", arrays
        yield script.replace(call, f"{name}({', '.join(filter(None, parts))})")

    results = differ("if the ops draw random numbers, they draw other ones", "draws")
    edit = Edit("Build these ops once, and feed them.", make, results, "the ops keep no state")
    if version(run) < (2,):
        yield edit


def _one_epoch(run: Run, where: str | None) -> Iterator[Edit]:
    fit = next((one for one in run.records(records.FitBegin) if one.where == where), None)

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, where, "fit")
        is_plain = len(call.args) <= 2 and {each.arg for each in call.keywords} <= _PLAIN_FIT
        if not is_plain or not isinstance(script.parent(call), ast.Expr):
            raise Refusal(f"{where} has callbacks, validation or a history, which need the epochs")
        x, y, epochs = (
            script.source(calls.needed_argument(call, *each))
            for each in ((0, "x"), (1, "y"), (None, "epochs"))
        )
        size, verbose = (calls.argument(call, None, name) for name in ("batch_size", "verbose"))
        name = scopes.fresh_name(script, "batches")
        tf, imports = scopes.imported(script, call, "tensorflow", "tf")
        lines = (
            f"{name} = {tf}.data.Dataset.from_tensor_slices(({x}, {y}))\n"
            f"{name} = {name}.shuffle(len({name})).batch({script.source(size) if size else 32})"
        )
        more = f", verbose={script.source(verbose)}" if verbose else ""
        yield from (*imports, script.insert_before(script.statement(call), lines))
        arguments = f"{name}.repeat({epochs}), shuffle=False{more}"
        yield script.replace(call, f"{script.source(call.func)}({arguments})")

    how = "Keras reports one epoch, and the rows are shuffled in another order"
    if fit and fit.data.kind == "arrays":
        yield Edit("Run all epochs as one.", make, differ(how, "order", "rounding"))


def _one_model(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> list[Replacement]:
        script, line = open_(where)
        loop = scopes.loops_around(script, tries.node_at(script, line))[:1]
        kept = {scopes.root(c) for c in walk(loop, ast.Call) if calls.name_of(c) == "set_weights"}
        made = [each for each in walk(loop, ast.Assign) if kept & set(scopes.bound(each))]
        if len(made) != 1:
            raise Refusal(f"the loop at {where} doesn't give each new model its weights")
        return tries.hoisted(script, made[0].value, "model")

    results = differ("the optimizer keeps its state from pass to pass", "arithmetic", "order")
    yield Edit("Build and compile the model once.", make, results)


def _with_xla(run: Run) -> Iterator[Edit]:
    made = options(run, "compile")

    def make(open_: Opener) -> Iterator[Replacement]:
        for line in lines_of(made):
            yield calls.set_argument(*calls.find(open_, line, "compile"), "jit_compile", "True")
        for script, function in [] if made else traceable.wrapped(traceable.scripts_of(run, open_)):
            if function.name in run.main_steps["name"]:
                yield functions.set_option(script, function.lineno, "jit_compile", "True")

    is_plain = not any(one.values.get("jit_compile") for one in made)
    if is_plain and version(run) >= (2, 8) and takes(run, COMPUTE, WORTH_COMPILING_S):
        yield Edit("Compile the step with XLA.", make, searches.COMPILED, compiles=True)


def _mixed_precision(run: Run) -> Iterator[Edit]:
    policies = (str(one.values.get("policy")) for one in options(run, "dtype_policy"))
    is_plain = options(run, "compile") and not any(each.endswith("16") for each in policies)
    if is_plain and version(run, "keras") >= (2, 6) and takes(run, COMPUTE, WORTH_COMPILING_S):
        module = "tf_keras" if version(run, "tf_keras") else "keras"
        code = '{}.mixed_precision.set_global_policy("mixed_bfloat16")'
        make = searches.at_start(run, module, module, code)
        yield Edit("Compute in bfloat16.", make, searches.LOWER_PRECISION)


def _threads(run: Run) -> Iterator[Edit]:
    setter = "config.threading.set_intra_op_parallelism_threads"
    return searches.threads(run, "tensorflow", "tf", setter) if version(run) >= (2,) else iter(())


TRIES = tries.with_own(
    {
        "graph-growth": [_built_once],
        "epoch-overhead": [_one_epoch],
        "rebuilt-model": [_one_model],
        "save-overhead": [saves.after_each_epoch],
    }
)
SEARCHES: dict[str, Search] = {
    "threads": _threads,
    **searches.SEARCHES,
    "precision": _mixed_precision,
    "compile": _with_xla,
}
