"""Parsing TensorFlow's ops from the names and arguments of spans."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from ....dialects import xla
from ....model.ops import Phase
from ....model.rows import NO_LAYER
from ....model.trace import Op
from ...jax import dialect as jax
from .ops import EAGER, make_op

CALL = "InstantiatedCapturedFunction::"
EXECUTOR = "ExecutorState::Process"
"""The spans that start and that execute a `tf.data` function. They share an `id`."""
LAYER_CALL, OP_OWNER = "steptime.layer", "steptime.op"
"""The recorder's spans in eager code: around a layer's work, and after an op without a layer."""
OP_STATS = (
    *("long_name", "long name", "name", "shape", "path", "phase"),
    *("hlo_op", "tf_op", "annotation", "level 0"),
)
"""The stats that `profiler_op` reads. Events that share these and their name share an op."""

_NODE_AND_TYPE = re.compile(r"([A-Za-z0-9._][^:\s#]*):([A-Za-z_]\w*)(?:$|[#@ :])")
_REWRITE = re.compile(r"ArithmeticOptimizer/[A-Za-z]+_(Leaf_\d+_|Internal_\d+_)?")
_CALLS = r"((Stateful)?PartitionedCall|while|cond|replica)(_\d+)?/"
_INLINED = re.compile(rf"({_CALLS})*?((Stateful)?PartitionedCall(_\d+)?|(body|then|else)/_\d+)/")
_GRADIENT_OF = re.compile(r"(?:.*/)?gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")
_EAGER_OP = re.compile(r"EagerLocalExecute: (?!__)(\w+)$")


@lru_cache(maxsize=1 << 17)
def own_names(name: str) -> tuple[str, ...]:
    """The names that an op may have had in its own function, the longest first.

    Inlining prefixes a name with the call, loop or branch. A graph rewrite adds a prefix too.
    """
    names = [_REWRITE.sub("", name)]
    while found := _INLINED.match(names[-1]):
        names.append(names[-1][found.end() :])
    return tuple(names)


def forward_name(name: str) -> str:
    """For a gradient op in a session's graph, returns the forward op's name; otherwise `name`."""
    found = _GRADIENT_OF.match(name)
    return found[1] if found else name


def stage_path(name: str) -> str:
    """The stage of an iterator's span, without the numbers of interleaved inputs; else empty."""
    return re.sub(r"\[\d+\]|#.*", "", name) if name.startswith("Iterator::") else ""


def session_op(device: str, node: str, op_type: str, inputs: tuple[str, ...] = ()) -> Op:
    """Parses a node of StepStats. Its type is in its label on a device, and else in its name."""
    if stage := stage_path(node):
        return Op(stage, stage=stage)
    op_type = re.split("[#@ ]", op_type)[0]
    if op_type in ("", "unknown"):
        if found := _NODE_AND_TYPE.match(node):
            node, op_type = found.groups()
        elif "/host:" in device:
            return Op(node)
        else:
            own = node == "RecvTensor" or node.startswith(("MEM", "__inference"))
            op_type = node if own else "unknown"
    if "/memcpy" in device and not op_type.lower().startswith("mem"):
        op_type = "Memcpy"
    return make_op(node, op_type, inputs)


def profiler_op(name: str, stats: Mapping[str, Any], on_stream: bool) -> Op:
    """An event of TensorFlow 2's profiler, from an XPlane or from its JSON."""
    name = str(stats.get("long_name") or stats.get("long name") or name)
    if on_stream:
        return _kernel(name, stats)
    if stage := stage_path(name):
        return Op(str(stats.get("name") or stage.rpartition("::")[2]), stage=stage)
    if found := _NODE_AND_TYPE.match(name):
        return make_op(found[1], found[2], shapes=str(stats.get("shape") or ""))
    if found := _EAGER_OP.match(name):
        return make_op(EAGER + found[1], found[1])
    if name in (LAYER_CALL, OP_OWNER):
        path = str(stats.get("path") or NO_LAYER)
        phase = Phase.noted(str(stats.get("phase")))
        return Op(path if name == LAYER_CALL else OP_OWNER, layer=path, phase=phase)
    if "hlo_op" in stats and not name.startswith("end: "):
        return _instruction(stats)
    return Op(name)


def _instruction(stats: Mapping[str, Any], kernel: str = "") -> Op:
    """One that only XLA has named may be of any phase."""
    op = make_op(*xla.instruction(stats, kernel))
    return op if "/" in op.name else replace(op, phase=Phase.NONE)


def _kernel(name: str, stats: Mapping[str, Any]) -> Op:
    if copy := re.match(r"(?i)mem(cpy|set)\w*", name):
        return make_op(name, copy[0])
    if "hlo_op" in stats:
        op = _instruction(stats, name)
        return op if op.name == name else replace(op, kernel=name)
    for text in (stats.get("tf_op"), stats.get("annotation"), stats.get("level 0"), name):
        # Annotations chain from the outermost call to the op itself.
        for link in reversed(str(text or "").split("::")):
            if found := _NODE_AND_TYPE.match(link):
                op = make_op(found[1], found[2], shapes=str(stats.get("shape") or ""))
                return op if text == name else replace(op, kernel=name)
    return make_op(name, "NcclKernel" if name.startswith("nccl") else "unknown")


def merged_op(name: str, args: Mapping[str, Any]) -> Op | None:
    """Parses a profile's op from a trace that `merge` wrote."""
    if "layer" not in args or "op" not in args:
        return None
    node = str(args.get("node", name))
    op = make_op(node, str(args["op"]), inferred=bool(args.get("inferred")))
    if jax.is_name(node) and args.get("phase") == "optimizer":  # known only from the HLO
        return replace(op, layer=str(args["layer"]), phase=Phase.OPTIMIZER)
    is_unknown = args.get("phase") == "none" and op.category == "compute"
    return replace(op, phase=Phase.NONE) if is_unknown else op
