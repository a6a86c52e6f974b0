"""Estimates the memory that a trace will take, so that it can be ended in time.

Kineto has no limit and no count to read, and most of its memory is taken only when it stops. So its
events are estimated from module calls, autograd's nodes and parameters, and each finished trace
corrects the estimates for the next.
"""

from __future__ import annotations

import sys
from contextlib import contextmanager
from threading import get_ident
from typing import Any, Iterator

from ... import kit

_MOST_BYTES = 100e6
_EVENT_BYTES, _EVENT_JSON_BYTES = 3500, 410
# Events, as measured on linear and convolutional networks and on Transformers:
_CALL, _CALL_WITHOUT_GRAD = 6, 16
_KERNEL = 5  # of a compiled graph
_NODE, _NODE_BACKWARD = 5.5, 4.5
_GRADIENT, _UPDATE, _STATE = 14, 4, 8  # for each parameter, and each tensor of its optimizer state
_RECOMPUTED = 40  # a call without gradients, if checkpointing repeats it in the backward pass
_EXTRAS = 1.5  # for allocations and kernels, until a trace has shown how many there are
_ENOUGH_TO_LEARN_FROM = 2000
_LONGEST_INTERVAL_NS = 15_000_000

_MANY_NODES = 500

_correction: float | None = None
_heavy: dict[int, int] = {}  # by a module's id: the nodes that one call makes


@contextmanager
def sizing(module: Any) -> Iterator[None]:
    """Notes a built-in module that makes many nodes in one native call, as a GRU does on a CPU.

    A trace cannot be ended during that call, so it has to be known beforehand.
    """
    count = sys.modules["torch"]._C._autograd._get_sequence_nr
    before = count()
    yield
    nodes = count() - before
    if nodes > _MANY_NODES and type(module).__module__.startswith("torch.") and not module._modules:
        _heavy[id(module)] = nodes


def _nodes_behind(outputs: Any, most: float) -> int:
    found = {getattr(output, "grad_fn", None) for output in outputs} - {None}
    waiting: list[Any] = list(found)
    while waiting and len(found) <= most:
        new = {node for node, _ in waiting.pop().next_functions if node is not None} - found
        found |= new
        waiting += new
    return len(found)


class Meter:
    """For one trace. Each `admits` method counts what comes next, if there is room for it."""

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._room = _MOST_BYTES / _EVENT_BYTES / (_correction or _EXTRAS)
        self._events = self._in_backward = 0.0
        self._node = self._torch._C._autograd._get_sequence_nr()
        self._modules: set[int] = set()
        self.thread, self.has_cut = get_ident(), False
        self._looked, self._silence = kit.clock.thread_cpu(), 0

    def admits_more(self, events: float = 0) -> bool:
        node = self._torch._C._autograd._get_sequence_nr()
        nodes, self._node = node - self._node, node
        self._events += nodes * _NODE
        self._in_backward += nodes * _NODE_BACKWARD
        if nodes or events:
            self._silence = 0
        if self._events + events > self._room:
            return False
        self._events += events
        return True

    def count_mark(self) -> None:
        self._events += 1

    def count_kernel(self) -> None:
        self._events += _KERNEL

    def admits_call(self, module: Any) -> bool:
        if self._events + _heavy.get(id(module), 0) * _NODE > self._room:
            return False
        if id(module) not in self._modules:
            self._modules.add(id(module))
            self._in_backward += _GRADIENT * len(getattr(module, "_parameters", ()))
        if self._torch.is_grad_enabled():
            return self.admits_more(_CALL)
        if not self._torch._C._is_fwd_grad_enabled():  # inside an autograd function
            self._in_backward += _RECOMPUTED
        return self.admits_more(_CALL_WITHOUT_GRAD)

    def admits_backward(self, outputs: Any, keeps_graph: bool) -> bool:
        # A graph that is kept may reach back into earlier steps.
        reach = _nodes_behind(outputs, self._room / _NODE_BACKWARD) if keeps_graph else 0
        admits = self.admits_more()
        admits = admits and self.admits_more(max(self._in_backward, reach * _NODE_BACKWARD) + 1)
        if not keeps_graph:
            self._in_backward, self._modules = 0, set()
        return admits

    def admits_update(self, optimizer: Any) -> bool:
        parameters = sum(len(group["params"]) for group in optimizer.param_groups)
        state = next(iter(optimizer.state.values()), ())
        each = _UPDATE + _STATE * (len(state) if isinstance(state, dict) else 0)
        return self.admits_more(parameters * each)

    def silence(self) -> int:
        """The CPU time since anything was counted, in which the thread may have run many ops.

        It is read at short intervals. A long one was a single op, or a garbage collection.
        """
        then, self._looked = self._looked, kit.clock.thread_cpu()
        self._silence += min(self._looked - then, _LONGEST_INTERVAL_NS)
        return self._silence

    def learn(self, json_bytes: int) -> None:
        global _correction
        if self._events >= _ENOUGH_TO_LEARN_FROM:
            _correction = max(json_bytes / _EVENT_JSON_BYTES / self._events, 0.5)
