"""Deriving a TensorFlow op's category and phase from its name and type."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from ....dialects import xla
from ....model import collectives
from ....model.ops import Category, Phase
from ....model.trace import Op, Trace
from ...jax import dialect as jax

_CATEGORIES: tuple[tuple[Category, re.Pattern[str]], ...] = (
    ("input", re.compile(r"(MultiDevice)?Iterator|OneShotIterator|Queue|\w+Queue(V2)?$|Unstage$")),
    ("input", re.compile(r"\w+Dataset(V\d)?$|Reader(Read|Restore)|MapUnstage")),
    ("communication", re.compile(r"_(Host)?(Recv|Send)$|RecvTensor|RecvBuf|Collective|Nccl|_Nccl")),
    ("communication", re.compile(r"Horovod")),
    ("communication", re.compile(collectives.HOROVOD)),
    ("communication", xla.COLLECTIVES),
    ("copy", re.compile(r"(?i)mem(cpy|set)")),
    ("save", re.compile(r"(Save|Restore)(V2|Slices?)?$|MergeV2Checkpoints")),
    ("summary", re.compile(r"\w*Summary(V2|Writer)?$")),
)

_CONTAINERS = frozenset(
    {
        *("While", "StatelessWhile", "If", "StatelessIf", "Case", "StatelessCase", "For"),
        *("PartitionedCall", "StatefulPartitionedCall", "SymbolicGradient", "RemoteCall"),
        *("XlaLaunch", "_XlaRun", *xla.CONTAINERS),
    }
)

EAGER = "eager/"
"""The name prefix of an op that ran eagerly, outside any graph."""

VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})

ALIASING = VARIABLES | {
    *("Identity", "Reshape", "Squeeze", "ExpandDims", "StopGradient", "ReadVariableOp", "Const"),
    *("Switch", "RefSwitch", "Merge", "Enter", "Exit", "NextIteration", "_Arg", "Placeholder"),
}
"""Op types that forward a buffer instead of allocating one."""

_GRADIENTS = re.compile(r"(gradients|gradient_tape)(_\d+)?$")
_OPTIMIZER = re.compile(
    r"(ada(m|m_?w|max|grad|delta|factor)|nadam|sgd|rm_?s_?prop|ftrl|lion|lamb|muon|momentum"
    r"|gradient_?descent|proximal\w+|loss_scale_optimizer)(_\d+)*$",
    re.IGNORECASE,
)
_UPDATE = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")


@lru_cache(maxsize=1 << 16)
def make_op(
    name: str, op_type: str, inputs: tuple[str, ...] = (), shapes: str = "", inferred: bool = False
) -> Op:
    return Op(
        name,
        op_type,
        inputs,
        shapes,
        inferred=inferred,
        category=_category_of(op_type),
        phase=phase_of(name, op_type),
        scoped=not name.startswith(EAGER),
    )


@cache
def _category_of(op_type: str) -> Category:
    return next((name for name, pattern in _CATEGORIES if pattern.match(op_type)), "compute")


def is_container(op: Op) -> bool:
    """Whether the span of such an op covers other ops, if those were traced."""
    return op.type in _CONTAINERS or op.type.startswith(("__inference", "__forward", "__backward"))


@cache
def is_optimizer_scope(scope: str) -> bool:
    return _OPTIMIZER.match(scope) is not None


@cache
def is_gradient_scope(scope: str) -> bool:
    return _GRADIENTS.match(scope) is not None


def phase_of(name: str, op_type: str) -> Phase:
    if _UPDATE.match(op_type):
        return Phase.OPTIMIZER
    scopes = name.split("/")[:-1]
    if "gradient" in name and any(map(is_gradient_scope, scopes)):
        return Phase.BACKWARD
    if jax.is_gradient(name):
        return Phase.BACKWARD
    # A slot variable is named after its variable and then the optimizer.
    if any(map(is_optimizer_scope, name.split("/") if op_type in VARIABLES else scopes)):
        return Phase.OPTIMIZER
    return Phase.FORWARD


@lru_cache(maxsize=1 << 16)
def producer_of(tensor: str) -> str:
    """Returns the op that produced a tensor, without the suffixes added when it changes device."""
    return re.sub(r"^\^|(:\d+|/_\d+|_S\d+)+$", "", tensor)


def by_name(trace: Trace, names: Sequence[str]) -> list[int]:
    """The ops that allocations name. One that has no span is added to the trace."""
    ops = trace.ops if names else []
    found = {op.name: at for at, op in reversed(list(enumerate(ops))) if op.type}
    missing = sorted(set(names) - found.keys())
    found |= {name: at for at, name in enumerate(missing, len(trace.ops))}
    if missing:
        trace.ops = trace.ops + [
            make_op(one or "(unnamed allocation)", "unknown") for one in missing
        ]
    return [found[name] for name in names]
