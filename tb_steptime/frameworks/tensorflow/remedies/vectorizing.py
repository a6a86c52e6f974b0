"""Moving a `map` after its `batch`, without changing the output."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....edits import calls, scopes
from ....edits.effects import listed
from ....edits.script import Opener, Refusal, Replacement, Script, walk
from ....model import records

# `tf.vectorized_map` has a rule for each of these. For others it would loop, and gain nothing.
_VECTORIZED = re.compile(
    r"Const|Identity|NoOp|Cast|Add(V2)?|Sub|Mul|RealDiv|Neg|Abs|Square|Sqrt|Rsqrt|Exp|Log(1p)?|Pow|Sin|Cos"
    r"|Tanh|Sigmoid|Relu|Floor(Div|Mod)?|M(ax|in)imum|(Not)?Equal|(Less|Greater)(Equal)?|Select(V2)?"
    r"|Pack|Unpack|StridedSlice|Reshape|ExpandDims|Squeeze|ConcatV2|Transpose|OneHot|Sum|Mean|Max|Min"
    r"|DecodeCSV|ParseExampleV2|ParseSingleExample|StringToNumber|Shape"
)
_ELEMENTWISE = listed("cast decode_csv to_number sin cos exp log sqrt square abs")
_ONE_SHAPE = ("from_tensor_slices", "tf_record", "text_line", "fixed_length_record", "csv")
_KEEPS_SHAPE = listed("repeat shuffle take skip shard cache prefetch filter options")
_LAST_AXIS = {"stack", "concat", "expand_dims"}


def takes_batches(stage: records.Stage) -> bool:
    return bool(stage.op_types) and all(map(_VECTORIZED.fullmatch, stage.op_types or ()))


def has_one_shape(before: list[records.Stage]) -> bool:
    """Whether the elements of these stages, nearest first, can be batched as they are."""
    for stage in before:
        if stage.element_bytes or stage.type in _ONE_SHAPE:
            return True
        if stage.type not in _KEEPS_SHAPE:
            return stage.made_by in ("__init__", "__new__") and stage.type == "flat_map"
    return False


def swapped(open_: Opener, stage: records.Stage, batch: records.Stage) -> Iterator[Replacement]:
    script, mapping = calls.find(open_, stage.where, "map", first=stage.function)
    other, batching = calls.find(open_, batch.where, "batch")
    first, second = script.statement(mapping), other.statement(batching)
    if second not in script.block(first):
        raise Refusal("the `map` and the `batch` are in different blocks")
    if first is not second:
        _check_one_reader(script, first, second)
    function = calls.needed_argument(mapping, 0, "map_func")
    text, given = script.source(mapping), script.source(function)
    moved = "." + text[script.span(mapping.func)[1] - script.span(mapping)[0] - len("map") :]
    if isinstance(function, ast.Lambda) and calls.name_of(function.body) == "parse_single_example":
        moved = moved.replace("parse_single_example", "parse_example", 1)
    elif not _ignores_leading_axes(script, function):
        tf, imports = scopes.imported(script, mapping, "tensorflow", "tf")
        called = given if isinstance(function, ast.Name | ast.Attribute) else f"({given})"
        moved = moved.replace(
            given, f"lambda *batch: {tf}.vectorized_map(lambda row: {called}(*row), batch)", 1
        )
        yield from imports
    yield calls.unchain(script, mapping)
    yield calls.append(script, batching, moved)


def _check_one_reader(script: Script, first: ast.stmt, second: ast.stmt) -> None:
    """Between the map and the batch, the dataset must only be passed on under its own name."""
    block = script.block(first)
    names = set(scopes.bound(first))
    for statement in block[block.index(first) + 1 : block.index(second)]:
        if names & scopes.reads(statement) and set(scopes.bound(statement)) != names:
            raise Refusal(f"line {statement.lineno} also reads the mapped dataset")
    later = block[block.index(second) + 1 :]
    if not names <= set(scopes.bound(second)) and any(names & scopes.reads(each) for each in later):
        raise Refusal("later code also reads the mapped dataset")


def _ignores_leading_axes(script: Script, function: ast.expr) -> bool:
    """Whether the function clearly gives the same result on a batch as example by example."""
    found = [each for each in script.nodes(ast.FunctionDef) if each.name == script.source(function)]
    if len(found) != 1:
        return False
    for node in walk(found[0].body):
        if isinstance(node, ast.Call):
            axis = calls.argument(node, 1, "axis")
            is_last = calls.name_of(node) in _LAST_AXIS and axis and script.source(axis) == "-1"
            if calls.name_of(node) not in _ELEMENTWISE and not is_last:
                return False
        elif isinstance(node, ast.Subscript):
            if not script.source(node.slice).startswith("..."):
                return False
        elif isinstance(node, ast.BinOp) and not any(
            isinstance(side, ast.Constant) for side in (node.left, node.right)
        ):
            return False  # two tensors of different ranks would broadcast differently
        elif isinstance(node, ast.stmt) and not isinstance(node, ast.Return | ast.Assign):
            return False
    own = set(scopes.bound(found[0]))
    returned = [n.value for n in walk(found[0], ast.Return) if n.value]
    return all(
        scopes.reads(each) & own for value in returned for each in getattr(value, "elts", [value])
    )
