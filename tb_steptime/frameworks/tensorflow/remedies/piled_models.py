"""The fix for Keras models that pile up in one TensorFlow 1 graph."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....edits import calls, flows, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, differ
from ....remedies.fix import Fix


def for_piled_models(builders: list[list[str]], fit: list[str]) -> Fix:
    """`fit` and each of `builders` is a call stack of the user's lines, innermost first."""
    # Where the building and training stacks diverge: the line of each in their last shared frame.
    partings = [
        next(((a, b) for a, b in zip(lines[::-1], fit[::-1], strict=False) if a != b), None)
        for lines in builders
    ]
    earlier = [pair for pair in partings if pair and _number(pair[0]) < _number(pair[1])]
    where, trains = min(earlier, key=lambda pair: _number(pair[0]), default=(None, None))

    def make(open_: Opener) -> Iterator[Replacement]:
        (script, line), (_, last) = open_(where), open_(trains)
        on_line = calls.on_line(script, line)
        around = script.ancestors(on_line[0]) if on_line else ()
        blocks = (each for each in around if isinstance(each, scopes.Loop | ast.FunctionDef))
        scope = next((each for each in blocks if last <= (each.end_lineno or 0)), None)
        if scope is None:
            raise Refusal("no loop or function of yours both builds and trains the models")
        _check_forgotten(scope, calls.on_line(script, last))
        _check_nothing_older(script, scope)
        keras, imports = _keras_backend(script, scope)
        has_docstring = isinstance(scope, ast.FunctionDef) and bool(ast.get_docstring(scope))
        yield from imports
        yield script.insert_before(scope.body[has_docstring], f"{keras}.clear_session()")

    edit = Edit(
        "Start each model in an empty graph.",
        make,
        differ(
            "a seed that was set with `tf.set_random_seed` before the loop no longer applies, and "
            "the numbering of default layer names restarts",
            "draws",
        ),
    )
    advice = (
        "Call `keras.backend.clear_session()` before each model is "
        f"built{f', at {where}' if where else ''}. Earlier models can't be used after that, so "
        "first save what you need from them."
    )
    return Fix(advice, "keras.backend.clear_session()", edit, where=where)


def _number(where: str) -> int:
    line = where.rpartition(":")[2]
    return int(line) if line.isdecimal() else 0


def _check_forgotten(loop: ast.AST, on_line: list[ast.Call]) -> None:
    models = {scopes.root(call) for call in on_line if calls.name_of(call).startswith("fit")}
    for node in ast.walk(loop):
        kept = node.args if isinstance(node, ast.Call) and calls.name_of(node) == "append" else []
        if isinstance(node, ast.Assign | ast.Return) and node.value:
            kept = [node.value]
        values = [item for value in kept for item in getattr(value, "elts", [value])]
        if any(isinstance(value, ast.Name) and value.id in models for value in values):
            raise Refusal(f"line {values[0].lineno} keeps a model, which would no longer work")


def _check_nothing_older(script: Script, scope: ast.stmt) -> None:
    """Refuses if a layer, an optimizer, a tensor or a session from elsewhere is used again."""
    if "set_session" in scopes.words(script.tree):
        raise Refusal("the script sets its own session, which `clear_session` would discard")
    packages = {
        n for n, path in scopes.modules(script).items() if re.match("keras|tensorflow", path)
    }
    builders = packages | {each.name for each in script.nodes(ast.FunctionDef)}
    builders &= flows.reached(script, packages)
    used = scopes.reads(scope).union(*map(scopes.reads, script.nodes(ast.FunctionDef)))
    for made in script.nodes(ast.Assign):
        is_older = scope not in script.ancestors(made) and made.lineno < scope.lineno
        is_older &= scopes.scope_of(script, made) in (script.tree, scopes.scope_of(script, scope))
        is_graph = scopes.reads(made.value) & builders and not re.search(
            r"callbacks|datasets|utils|preprocessing|load_data|to_categorical|EarlyStopping",
            ast.unparse(getattr(made.value, "func", made.value)),
        )
        if is_older and is_graph and (names := set(scopes.bound(made)) & used):
            raise Refusal(f"`{min(names)}` is made before the loop, and would no longer work")


def _keras_backend(script: Script, node: ast.AST) -> tuple[str, list[Replacement]]:
    if re.search(
        r"\btf\.keras|tensorflow(\.python)?\.keras|from tensorflow import keras", script.text
    ):
        tf, imports = scopes.imported(script, node, "tensorflow", "tf")
        return f"{tf}.keras.backend", imports
    keras, imports = scopes.imported(script, node, "keras", "keras")
    return f"{keras}.backend", imports
