"""Fixes for calls and loops whose set-up outweighs their work."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator

from ....analysis.steps import known_steps
from ....edits import calls, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, differ, refused
from ....ledger.samples import Spent
from ....model import records
from ....remedies import general, rarer, traceable
from ....remedies.facts import has_keras_3, lines_of, number, options, version
from ....remedies.fix import STACKED, CallSite, Fix
from ....store.run import Run

_ON_BATCH = {"predict": "predict_on_batch", "evaluate": "test_on_batch", "fit": "train_on_batch"}
_IDLE_KEYWORDS = ("verbose", "batch_size", "epochs", "shuffle")  # no effect on a single batch
_MOST_BATCHES = 8  # that one `predict_on_batch` call may replace
_MOST_STEPS = 32  # in one call
_LENGTHS = ("steps_per_epoch", "validation_steps")
_WRAPPERS = {"KerasClassifier", "KerasRegressor", "SKLearnClassifier", "SKLearnRegressor"}
_GAPS = {
    "iterator": "{} makes a new iterator for each short pass. Add `.repeat()` to the dataset, and "
    "loop over it once.",
    "tracing": "{} traces a function again in each pass. Build it, or its dataset, once, before "
    "the loop.",
    "eager": "Nothing trains while {} runs its ops one by one. Move it into the step's "
    "`tf.function`, or into a `map` of the dataset.",
}


def _differs_on_batch(run: Run, method: str) -> str | None:
    """How the method's `_on_batch` form returns something else, in this version of Keras."""
    is_new = has_keras_3(run)
    if method == "evaluate" and not (
        version(run, "keras") >= (3, 15) if is_new else version(run) >= (2, 10)
    ):
        return "in this version of Keras, `test_on_batch` doesn't reset the metrics first"
    if method == "predict" and version(run) in ((2, 0), (2, 1)):
        return "in this version of Keras, `predict_on_batch` returns tensors"
    return None


def for_calls_in_loop(run: Run, sites: list[CallSite]) -> Fix:
    reasons = [why for site in sites if (why := _differs_on_batch(run, site.method))]
    small = [
        site
        for site in sites
        if site.takes_arrays
        and site.method in _ON_BATCH
        and not _differs_on_batch(run, site.method)
        and site.batches <= (_MOST_BATCHES if site.method == "predict" else 1)
    ]
    advice = " ".join(
        f"At {site.where}, call `{_ON_BATCH[site.method]}` in place of `{site.method}`."
        if site in small
        else f"At {site.where}, give `{site.method}` more data in fewer calls."
        for site in sites[:4]
    )

    if sites[0].method.startswith("Estimator."):
        advice = (
            "Each call builds the graph, starts a session and restores the checkpoint. Have "
            f"{sites[0].where} do more in fewer calls"
        )
        advice += (
            ", or export the model and load it once."
            if "predict" in sites[0].method
            else ": train for many epochs between evaluations."
        )

    def make(open_: Opener) -> Iterator[Replacement]:
        made, refusals = [], []
        for site in small:
            try:
                made += list(_on_batch(*calls.find(open_, site.where, site.method)))
            except Refusal as refusal:
                refusals.append(refusal)
        if not made:
            raise refusals[0]
        yield from made

    trains = any(site.method == "fit" for site in small)
    edit = Edit(
        f"Use {' and '.join(dict.fromkeys(f'`{_ON_BATCH[site.method]}`' for site in small))}.",
        make,
        differ(
            "`fit` shuffles the rows of its batch, so sums and later random draws differ"
            if trains
            else "sums may be rounded differently",
            *(("rounding", "order", "draws") if trains else ("rounding",)),
        ),
        "the calls never get more data than they did in this run",
    )
    if not small:
        edit = refused(next(iter(reasons), "the data is not a single batch of arrays"))
    return Fix(advice, edit=edit)


def _on_batch(script: Script, call: ast.Call) -> Iterator[Replacement]:
    method = calls.name_of(call)
    if wrappers := scopes.words(script.tree) & _WRAPPERS:
        raise Refusal(f"line {call.lineno} may call a `{min(wrappers)}`, and not a model")
    kept = ("x", "y", "sample_weight", "return_dict", "class_weight")
    others = [
        keyword.arg or "**"
        for keyword in call.keywords
        if keyword.arg not in (*kept, *_IDLE_KEYWORDS)
    ]
    calls.argument(call, 0, "x")
    if others or len(call.args) > (1 if method == "predict" else 2):
        raise Refusal(
            f"line {call.lineno} passes arguments that `{_ON_BATCH[method]}` doesn't accept"
        )
    if method == "fit" and not isinstance(script.parent(call), ast.Expr):
        raise Refusal(f"line {call.lineno} uses the History that `fit` returns")
    yield calls.rename(script, call, _ON_BATCH[method])
    yield from calls.drop_keywords(script, call, *_IDLE_KEYWORDS)


def for_example_loop(run: Run) -> Fix:
    where = next(iter(lines_of(options(run, "map_fn"))), None)
    advice = f"Rewrite the function mapped at {where} with ops that take the whole batch at once."
    return Fix(advice, where=where)


def for_small_steps(run: Run) -> Fix:
    lines = lines_of(options(run, "compile"))
    if version(run) < (2, 4) or not lines:
        return Fix("Use larger batches, if the model learns as well with them.")

    # Keras runs whole calls, so an epoch that is no multiple of the count would get extra steps.
    fits = run.records(records.FitBegin)
    lengths = [number(fit.options.get(name), 0) for fit in fits for name in _LENGTHS]
    epochs = run.records(records.Epoch)
    is_whole = len(fits) == 1 and epochs and known_steps(run) % len(epochs) == 0
    common = math.gcd(*lengths, known_steps(run) // len(epochs) if is_whole else 0)
    count = max(n for n in range(1, _MOST_STEPS + 1) if common % n == 0)

    def make(open_: Opener) -> Iterator[Replacement]:
        if not is_whole:
            raise Refusal("the log doesn't show one `fit` with epochs of one length")
        if count < 4:
            raise Refusal("no suitable count divides an epoch's steps, and another would add steps")
        rarer.check_callbacks(run, "per_batch")
        for script in traceable.scripts_of(run, open_):
            _check_lengths(script)
        for line in lines:
            script, call = calls.find(open_, line, "compile")
            yield calls.set_argument(script, call, "steps_per_execution", str(count))

    edit = Edit(
        f"Run {count} steps in each call.",
        make,
        differ(
            f"the steps are the same, since {count} divides an epoch, but one graph for several "
            "steps may round differently",
            "rounding",
            period=known_steps(run) / max(len(epochs), 1),
        ),
        "an epoch keeps its number of steps",
    )
    advice = (
        "Run many steps in each call, or use larger batches if the model learns as well with them. "
        "The count must divide `steps_per_epoch`."
    )
    code = f"steps_per_execution={count}" if count > 1 else None
    return Fix(advice, code, edit, where=lines[0])


def _check_lengths(script: Script) -> None:
    for call in script.calls("fit", "evaluate", "predict"):
        if calls.given_argument(script, call, "steps") is not None:
            raise Refusal(f"line {call.lineno} asks for a number of steps, and might get more")
        calls.check_fixed(script, call, _LENGTHS, "so no count is sure to divide it")


def for_launches(run: Run) -> str | None:
    code = "jit_compile=True, steps_per_execution=16  # arguments of model.compile"
    return code if version(run) >= (2, 8) else None


def for_short_epochs(factor: int) -> Fix:
    return Fix(
        f"Make each epoch {factor:,} times as long, and divide the number of epochs by the same "
        f"factor: pass `fit` a `tf.data.Dataset` of the batches with `.repeat({factor})`. The "
        "steps are the same; callbacks and logs come less often."
    )


def for_restarts(made: records.Iterator, is_endless: bool) -> Fix:
    where = made.where
    if made.called not in ("__iter__", "initializer"):
        return Fix(
            f"Add `.repeat()` to the dataset, and call `fit` at {where} once, with "
            "`steps_per_epoch`, so that it keeps one iterator."
        )
    advice = f"Make the iterator at {where} once, before the loop, and keep taking batches from it."
    advice += "" if is_endless else " Add `.repeat()` to the dataset, so that it never runs out."
    reason = "each pass would go on where the last one stopped, and so train on other rows"
    return Fix(f"{advice} Each pass then goes on to other rows.", edit=refused(reason))


def for_lists(lines: list[str | None], of_arrays: bool) -> Fix:
    where = lines[0]
    if not of_arrays:
        return general.for_lists(lines, of_arrays)

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(
            open_, where, "convert_to_tensor", "constant", "from_tensor_slices"
        )
        value = calls.needed_argument(call, 0, "value")
        if calls.name_of(call) == "from_tensor_slices" and isinstance(value, ast.Tuple | ast.Dict):
            raise Refusal(f"{where} converts several things at once")
        yield from calls.stacked(script, call, "value", "asarray")

    edit = Edit("Stack the arrays with NumPy first.", make, STACKED)
    return Fix(
        f"At {where}, stack the list with `np.asarray` before TensorFlow gets it.", edit=edit
    )


def for_gap(top: Spent) -> Fix:
    if top.activity == "progress" and top.is_in_fit:
        return Fix("Print one line per epoch.", "verbose=2")
    if top.where and top.activity in _GAPS and not (top.activity == "eager" and top.is_in_fit):
        return Fix(_GAPS[top.activity].format(top.where))
    return general.for_gap(top)
