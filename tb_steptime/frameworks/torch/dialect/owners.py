"""The layer, the phase and the line of each of the host's spans.

A forward op belongs to its module. A backward node has the sequence number of the forward op that
created it. The innermost module or node wins, since checkpointing calls modules inside a node.

Only *scopes* are visited one by one: layers, nodes, optimizer steps and closures. All other spans
inherit from the scope around them, unless a later scope claims them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import takewhile

import numpy as np

from ....dialects.flops import UNKNOWN
from ....model.codes import distinct
from ....model.intervals import Ints, Mask
from ....model.ops import Phase
from ....model.roles import where_op
from ....model.rows import LOSS, OPTIMIZER
from ....model.trace import Op, Trace
from ....model.tree import nearest, parents
from .names import BYTES, CLOSURE, NODE, OTHER_THREADS, SHARDING, is_layer_call

_LONG_NS = 500_000  # a layer that runs no op for this long is busy in Python or NumPy
_CLIPS = re.compile(r"aten::(linalg_vector_norm|_foreach_(norm|clamp)|_amp_foreach|clamp_$)")
_REDUCER = "torch.distributed.ddp.reducer::"
_UNCLAIMED = -1


def _is_layer(op: Op) -> bool:
    return bool(op.layer and not op.type)


def _is_update(op: Op) -> bool:
    return op.name.startswith("Optimizer.") or op.name == CLOSURE


class _Tree:
    """The host's spans in the order in which they open. Its arrays are indexed by that order."""

    def __init__(self, trace: Trace, host: Mask) -> None:
        spans = np.flatnonzero(host)
        self.trace = trace
        self.span = spans[np.lexsort((-trace.duration[spans], trace.start[spans]))]
        self.start, self.end = trace.start[self.span], trace.end[self.span]
        self.parent = parents(trace.lane[self.span], self.start, self.end)
        self.is_op = self.where(lambda op: op.type)
        self.is_layer = self.where(_is_layer)
        is_other = self.is_layer | self.where(_is_update)
        self.is_node = self._nodes(is_other)
        self.is_scope = is_other | self.is_node
        self.is_op &= ~self.is_scope
        self.scope = nearest(self.parent, self.is_scope)

    def where(self, test: Callable[[Op], object]) -> Mask:
        return where_op(self.trace, test).take(self.span)

    def _nodes(self, is_other: Mask) -> Mask:
        if any(op.name.startswith(NODE) for op in self.trace.ops):
            return self.is_op & ~is_other & self.where(lambda op: op.name.startswith(NODE))
        # An old trace has only the node's own name, which ops inside the node repeat.
        named = self.where(lambda op: "Backward" in op.name or "Grad" in op.name)
        named &= self.is_op & ~is_other
        backward = named | self.where(lambda op: _is_layer(op) and op.phase is Phase.BACKWARD)
        forward = self.where(lambda op: _is_update(op) and not _is_layer(op))
        outer = nearest(self.parent, backward | forward)[self.parent]
        nodes: Mask = named & ~np.append(backward, False)[outer]
        return nodes


class _Visit:
    """Visits the scopes in time order. `layer` and `phase` end with a row for "no scope"."""

    def __init__(self, tree: _Tree, creator: Mapping[int, int]) -> None:
        self.names = {"": 0}
        self._layer = np.zeros(len(tree.span) + 1, np.int64)
        self._phase = np.full(len(tree.span) + 1, Phase.FORWARD.value)
        self._claimed = np.full(len(tree.span), _UNCLAIMED)
        self._is_clipping = np.zeros(len(tree.span), bool)
        self._tree, self._clips = tree, tree.where(lambda op: _CLIPS.match(op.name))
        self._loose_from = 0  # where the spans after the last layer or node begin
        self._follows_layer, self._last_node, self._last_part = False, 0, ""
        # The profiler did not see the ops that made these nodes, and their numbers are reused.
        self._is_threaded = any(op.layer == OTHER_THREADS for op in tree.trace.ops)
        scopes = np.flatnonzero(tree.is_scope)
        outers, ops = tree.scope[tree.parent[scopes]], tree.trace.op[tree.span[scopes]]
        owners = {-1: ("", Phase.FORWARD)}
        for at, outer, index in zip(scopes.tolist(), outers.tolist(), ops.tolist(), strict=True):
            op = tree.trace.ops[index]
            if tree.is_node[at]:
                self._layer[at], self._phase[at] = self._node(at, creator.get(at)), Phase.BACKWARD
                owners[at] = "", Phase.BACKWARD  # within the backward pass, its name is not used
                continue
            owners[at] = (
                self._enter(at, op, *owners[outer]) if _is_layer(op) else self._update(at, op)
            )
            self._layer[at], self._phase[at] = self._number(owners[at][0]), owners[at][1]

    def result(self) -> tuple[Ints, Ints]:
        """Each span's layer, as a value of `names`, and its phase."""
        scope = self._tree.scope[:-1]
        layer = np.where(self._claimed == _UNCLAIMED, self._layer[scope], self._claimed)
        phase = np.where(_ends_backward(self._tree), Phase.BACKWARD.value, self._phase[scope])
        return layer, np.where(self._is_clipping, Phase.OPTIMIZER.value, phase)

    def _number(self, layer: str) -> int:
        return self.names.setdefault(layer, len(self.names))

    def _enter(self, at: int, op: Op, outer: str, outer_phase: Phase) -> tuple[str, Phase]:
        phase = outer_phase if outer_phase is Phase.BACKWARD else op.phase or outer_phase
        if not is_layer_call(op):  # PyTorch's own profile names a module within its parent
            is_inside = outer and outer_phase is not Phase.BACKWARD
            return f"{outer}/{op.layer}" if is_inside else op.layer, phase
        if op.layer == LOSS:
            self._claim(at, LOSS)
        elif not outer and phase is Phase.FORWARD:
            self._claim_between(at, op.layer)
        self._loose_from, self._follows_layer = at, phase is Phase.FORWARD
        self._last_node = 0 if self._follows_layer else self._last_node
        return op.layer, phase

    def _update(self, at: int, op: Op) -> tuple[str, Phase]:
        if op.name == CLOSURE:
            return "", Phase.FORWARD
        self._claim(at, LOSS)  # `zero_grad` may come between the loss and the backward pass
        if not self._follows_layer:
            # Gradient clipping and unscaling just before the update belong to the optimizer.
            loose = self._loose(at)
            loose = loose[np.maximum.accumulate(self._clips[loose])]
            self._claimed[loose], self._is_clipping[loose] = self._number(OPTIMIZER), True
        self._loose_from = at
        return "", Phase.OPTIMIZER

    def _node(self, at: int, creator: int | None) -> int:
        self._claim(at, LOSS)
        self._loose_from, self._follows_layer = at, False
        if self._is_threaded:
            return self._number(OTHER_THREADS)
        # Some nodes, such as `AccumulateGrad`, have no forward op. They run right after the node
        # that they belong to.
        if creator is not None:
            claimed = self._claimed[creator]
            self._last_node = self._layer[self._tree.scope[creator]] if claimed < 0 else claimed
        return self._last_node

    def _loose(self, until: int) -> Ints:
        """The forward ops without a layer since the last layer or node."""
        rows = self._loose_from + np.flatnonzero(self._tree.is_op[self._loose_from : until])
        scope = self._tree.scope[rows]
        return np.extract((self._layer[scope] == 0) & (self._phase[scope] == Phase.FORWARD), rows)

    def _claim(self, until: int, layer: str) -> None:
        """Assigns the ops since the last layer, as those before the backward pass to the loss."""
        if self._follows_layer:
            self._claimed[self._loose(until)] = self._number(layer)

    def _claim_between(self, until: int, layer: str) -> None:
        """Assigns the ops between two submodules, as in a `training_step`, to their parent."""
        pairs = zip(self._last_part.split("/")[:-1], layer.split("/")[:-1], strict=False)
        self._claim(
            until, "/".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        )
        self._last_part = layer


def _ends_backward(tree: _Tree) -> Mask:
    """The spans from the last node to the end of DDP's copying of the reduced gradients."""
    found, scopes = np.zeros(len(tree.span), bool), np.flatnonzero(tree.is_scope)
    for at in np.flatnonzero(tree.where(lambda op: op.name.startswith(_REDUCER))).tolist():
        for last in scopes[: np.searchsorted(scopes, at)][-1:].tolist():
            found[last : np.searchsorted(tree.start, tree.end[at])] |= tree.is_node[last]
    return found


def _creators(tree: _Tree, sequence: Mapping[int, str]) -> dict[int, int]:
    """For each node, the latest forward op with its sequence number, if there is one."""
    is_numbered = np.zeros(len(tree.trace.op), bool)
    is_numbered[list(sequence)] = True
    is_forward = tree.is_op & tree.where(lambda op: "Backward" not in op.name)
    rows = np.flatnonzero(is_numbered[tree.span] & (is_forward | tree.is_node))
    latest: dict[str, int] = {}
    creators = {}
    columns = (column.tolist() for column in (rows, tree.span[rows], tree.is_node[rows]))
    for at, span, is_node in zip(*columns, strict=True):
        if not is_node:
            latest[sequence[span]] = at
        elif sequence[span] in latest:
            creators[at] = latest[sequence[span]]
    return creators


class Owners:
    """The arrays have a row for each span of the trace."""

    def __init__(self, trace: Trace, host: Mask, marks: Mask, sequence: Mapping[int, str]) -> None:
        tree = _Tree(trace, host)
        creator = _creators(tree, sequence)
        visit = _Visit(tree, creator)
        self.names = list(visit.names)
        self.layer = np.zeros(len(host), np.int64)
        """An index into `names`."""
        self.phase = np.full(len(host), Phase.FORWARD.value)
        self.layer[tree.span], self.phase[tree.span] = visit.result()
        # The outermost op around each span, since the innermost scope. A node counts as an op.
        counts = np.append(tree.is_op | tree.is_node, False)
        in_op = counts[nearest(tree.parent, tree.is_op | tree.is_scope)]
        outermost = nearest(tree.parent, tree.is_scope | (tree.is_op & ~in_op[tree.parent]))
        self.is_container = np.zeros(len(host), bool)
        """Ops that contain a layer or a node, and so are not counted themselves."""
        self.is_container[tree.span[_containers(tree, in_op)]] = True
        self.flops = np.zeros(len(host), np.int64)
        for at, flops in _flops(tree, outermost).items():
            self.flops[tree.span[at]] = flops if flops < 1 << 63 else UNKNOWN
        notes = np.flatnonzero(tree.where(lambda op: op.name == BYTES) & (tree.parent >= 0))
        self.outputs = tree.span[notes], tree.span[tree.parent[notes]]
        """The spans that report an output's size, and the spans of their layers."""
        self.pauses = _pauses(tree)
        """Each long interval without an op: the layer's span, the start and the end."""
        self._trace, marked = trace, np.flatnonzero(marks)
        self._marks = marked[np.argsort(trace.start[marked], kind="stable")]
        codes, self._marked = np.unique(trace.op[self._marks], return_inverse=True)
        self.lines = ["", *(trace.ops[op].where for op in codes.tolist())]
        self.line = np.zeros(len(host), np.int64)
        """An index into `lines`."""
        if len(marked):
            self.line[tree.span] = _lines(
                tree, self.line_at(trace.lane[tree.span], tree.start), creator
            )

    def line_at(self, lane: Ints | int, time: Ints | int) -> Ints:
        """The line that was marked last. Only one thread has marks."""
        at = np.searchsorted(self._trace.start[self._marks], time, side="right")
        is_marked = np.isin(lane, self._trace.lane[self._marks[:1]])
        return np.asarray(np.append(0, self._marked + 1)[at] * is_marked)

    def where(self, span: int) -> str:
        return str(self.lines[self.line[span]])

    def of(self, span: int) -> tuple[str, Phase]:
        return self.names[self.layer[span]], Phase(self.phase[span])


def _lines(tree: _Tree, marked: Ints, creator: Mapping[int, int]) -> Ints:
    """A node has the line of its forward op, or else that of the node before it."""
    line, last = np.append(marked, 0), 0
    for at in np.flatnonzero(tree.is_node).tolist():
        line[at] = last = line[creator[at]] if at in creator else last
    scope = tree.scope[:-1]
    return np.where(np.append(tree.is_node, False)[scope], line[scope], marked)


def _containers(tree: _Tree, in_op: Mask) -> Mask:
    # FSDP gathers and reduces in hooks of other nodes, which are not to be charged with it.
    shards = tree.where(lambda op: op.name.startswith(SHARDING))
    shards &= np.append(tree.is_node, False)[tree.scope[:-1]]
    inner = tree.parent[tree.is_layer | tree.is_node | shards]
    holds = np.zeros(len(in_op), bool)
    holds[-1] = True
    rows = inner[in_op[inner]]
    while len(rows := distinct(rows[~holds[rows]])[0]):
        holds[rows], rows = True, tree.parent[rows]
    return (holds & in_op)[:-1]


def _flops(tree: _Tree, outermost: Ints) -> dict[int, int]:
    """The FLOPs of each outermost op. A product inside another is already counted."""
    is_product = tree.is_op & tree.where(lambda op: op.flops)
    outer = nearest(tree.parent, is_product | tree.is_scope)[tree.parent]
    rows = np.flatnonzero(is_product & ~np.append(is_product, False)[outer])
    totals: dict[int, int] = {}
    for at, op in zip(
        outermost[rows].tolist(), tree.trace.op[tree.span[rows]].tolist(), strict=True
    ):
        before, own = totals.get(at, 0), tree.trace.ops[op].flops
        totals[at] = UNKNOWN if UNKNOWN in (before, own) else before + own
    return totals


def _pauses(tree: _Tree) -> list[tuple[int, int, int]]:
    is_call = tree.where(is_layer_call)
    calls, inside = np.flatnonzero(is_call), np.flatnonzero(np.append(is_call, False)[tree.parent])
    # Each call has a gap before each span inside it, and one before its own end.
    call = np.concatenate([tree.parent[inside], calls])
    order = np.argsort(call, kind="stable")
    until = np.concatenate([tree.start[inside], tree.end[calls]])[order]
    call, resumes = call[order], np.concatenate([tree.end[inside], tree.end[calls]])[order]
    since = np.where(np.diff(call, prepend=-1) > 0, tree.start[call], np.roll(resumes, 1))
    long = np.flatnonzero(until - since >= _LONG_NS)
    long = long[np.argsort(until[long], kind="stable")]
    return list(zip(*(c[long].tolist() for c in (tree.span[call], since, until)), strict=True))
