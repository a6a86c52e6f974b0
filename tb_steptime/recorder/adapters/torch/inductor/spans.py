"""Puts a layer's span around each call of a compiled graph, in a traced step.

A trace function follows the lines of the generated Python, which therefore stays as it is.
"""

from __future__ import annotations

import sys
import weakref
from bisect import bisect_left
from contextlib import ExitStack
from types import FrameType
from typing import Any, NamedTuple

from .... import kit
from .. import layers, paths, tensors
from ..profiler import KINETO
from . import wrapper
from .matching import Pass
from .nodes import Graph
from .rows import Rows

HOOKS = kit.Hooks("the layers inside torch.compile", "layers")

_MOST_WAITING = 1000  # forward passes that await their backward pass

_modules: dict[str, weakref.ref[Any]] = {}  # of the graph that Dynamo is tracing
_graphs: dict[str, Graph] = {}  # by compile id
_compiled: dict[int, _Compiled] = {}
_forwards: dict[int, _Forward] = {}  # by the number of their autograd node
_unmatched: set[int] = set()


class _Forward(NamedTuple):
    compiled: _Compiled
    rename: tuple[str, str]
    """One graph serves all modules of a kind: the path that it was made for, and this one."""
    results: dict[int, wrapper.Value]
    """By address, in its first call."""


class _Compiled:
    """One of Inductor's graphs. Its first call matches it, since that shows the parameters."""

    def __init__(self, code: Any, graph: Graph) -> None:
        key = id(code)
        self._code = weakref.ref(code, lambda _: _compiled.pop(key, None))
        self.graph, self.is_backward = graph, bool(code.fx_kwargs.get("is_backward"))
        self.matched: Pass | None = None
        self.rows: list[str] = []
        self._anchor = ""

    def begin_forward(self, source: str, inputs: list[Any]) -> _Forward:
        watcher = layers.current()
        outer = watcher.row if watcher else ""
        if self.matched is None:
            code = wrapper.parse(source)
            parameters = {v: self.graph.users_of(one) for v, one in zip(code.inputs, inputs)}
            self.matched, self.names = Pass(self.graph, code, parameters), Rows(self.graph)
            self.outer = outer or _root(self.names)
            self.rows = [self.names.of(self.matched.nodes[one], self.outer) for one in code.calls]
            self._anchor = _anchor(inputs) or outer
        if KINETO.profile is None:
            return _Forward(self, ("", ""), {})
        then, now = self._anchor.split("/")[::-1], (_anchor(inputs) or outer).split("/")[::-1]
        same = min(len(paths.common([then, now])), len(then) - 1, len(now) - 1)
        return _Forward(self, ("/".join(then[same:][::-1]), "/".join(now[same:][::-1])), {})

    def match_backward(self, source: str, inputs: list[Any], forward: _Forward) -> None:
        code, before = wrapper.parse(source), forward.compiled.matched
        if before is None:
            return
        given = ((v, forward.results.get(tensors.address(t))) for v, t in zip(code.inputs, inputs))
        saved = {value: was for value, was in given if was is not None}
        pairs = list(saved.items())
        if len(code.outputs) == len(before.wrapper.inputs):  # the gradient of each
            pairs += [pair for pair in zip(code.outputs, before.wrapper.inputs) if pair[0]]  # type: ignore[misc]
        parameters = {value: before.parameters.get(was, set()) for value, was in pairs}
        self.matched = Pass(self.graph, code, parameters, before, saved)
        names, outer = forward.compiled.names, forward.compiled.outer
        self.rows = [names.of(self.matched.nodes[call], outer) for call in code.calls]


def _root(names: Rows) -> str:
    return next((row.partition("/")[0] for row in names.layers if row != kit.LOSS), "")


def _anchor(inputs: list[Any]) -> str | None:
    """The path of the module that owns the first parameter."""
    parameter = sys.modules["torch"].nn.Parameter
    first = next((one for one in inputs if isinstance(one, parameter)), None)
    owners = (p for m, p in paths.modules() if any(one is first for one in m._parameters.values()))
    return None if first is None else next(owners, None)


def _renamed(row: str, rename: tuple[str, str]) -> str:
    then, now = rename
    return now + row[len(then) :] if then and f"{row}/".startswith(f"{then}/") else row


class _Follower:
    """The lines before a call, which allocate its results, count with it."""

    def __init__(self, file: str, calls: list[wrapper.Call], rows: list[str]) -> None:
        self._file, self._calls, self._rows = file, calls, rows
        self._lines, self._at = [call.line for call in calls], -1
        self._layer, self._kernel = ExitStack(), ExitStack()

    def on_call(self, frame: FrameType, *_: object) -> Any:
        code = frame.f_code
        return self._on_line if code.co_name == "call" and self._file in code.co_filename else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        with kit.guarded():
            self._kernel.close()
            at = bisect_left(self._lines, frame.f_lineno)
            if at != self._at:
                self._at = at
                self._layer.close()
                if at < len(self._rows) and KINETO.meter is not None:
                    KINETO.meter.count_kernel()
                    self._layer.enter_context(layers.span(self._rows[at]))
            is_call = event == "line" and self._lines[at : at + 1] == [frame.f_lineno]
            if is_call and self._calls[at].name.startswith("cpp_"):  # which Kineto doesn't see
                self._kernel.enter_context(KINETO.named(self._calls[at].name))
        return self._on_line

    def close(self) -> None:
        self._kernel.close()
        self._layer.close()


def _on_module(call: kit.Call) -> None:
    if sys.modules["torch"].__version__ >= (2, 6):  # before, Inductor has none of the other hooks
        _modules[call.args[0]] = weakref.ref(call.args[3])


def _compile_id() -> str:
    return str(sys.modules["torch._guards"].CompileContext.current_compile_id())


def _on_graph(call: kit.Call) -> None:
    _graphs.pop(_compile_id(), None)
    if _modules:
        owner = call.args[0].root_tx.f_locals.get("self")
        owner = owner if isinstance(owner, sys.modules["torch"].nn.Module) else None
        _graphs[_compile_id()] = Graph(
            call.args[1], call.args[0].example_inputs(), dict(_modules), owner
        )
        _modules.clear()


def _on_code(call: kit.Call) -> None:
    """Called for a graph that was compiled, and for one from the cache."""
    code, graph = call.args[0], _graphs.get(_compile_id())
    if graph is not None:
        _compiled[id(code)] = _Compiled(code, graph)
        _unmatched.add(id(code))


def _on_call(call: kit.Call) -> kit.Running:
    code, inputs = call.args
    compiled, torch = _compiled.get(id(code)), sys.modules["torch"]
    is_new = id(code) in _unmatched
    if compiled is None or not (is_new or KINETO.profile):
        return
    _unmatched.discard(id(code))
    forward: _Forward | None = None
    if compiled.is_backward:
        node = torch._C._current_autograd_node()
        forward = _forwards.pop(node._sequence_nr(), None) if node else None
        if forward and forward.results and compiled.matched is None:
            compiled.match_backward(code.source_code, inputs, forward)
    else:
        forward = compiled.begin_forward(code.source_code, inputs)
        if not code.fx_kwargs.get("is_inference"):
            _forwards[torch._C._autograd._get_sequence_nr() - 1] = forward
        if len(_forwards) > _MOST_WAITING:
            del _forwards[next(iter(_forwards))]
    if forward is None or compiled.matched is None:
        return
    outputs = compiled.matched.wrapper.outputs
    with ExitStack() as stack:
        watcher = layers.current()
        if watcher is not None and sys.gettrace() is None and KINETO.profile is not None:
            _follow(stack, code, compiled, forward, watcher)
        yield
    if not compiled.is_backward:
        results = zip(map(tensors.address, call.result), outputs)
        forward.results.update((at, value) for at, value in results if at and value)


def _follow(
    stack: ExitStack, code: Any, compiled: _Compiled, forward: _Forward, watcher: layers.Watcher
) -> None:
    if not compiled.is_backward:
        for row, (reference, output) in compiled.names.layers.items():
            watcher.note_compiled(_renamed(row, forward.rename), reference(), output)
    rows = [_renamed(row, forward.rename) for row in compiled.rows]
    follower = _Follower(code.cache_key, compiled.matched.wrapper.calls, rows)  # type: ignore[union-attr]
    stack.callback(follower.close)
    stack.callback(sys.settrace, None)
    sys.settrace(follower.on_call)


def _has_work() -> bool:
    return bool(_unmatched) or KINETO.profile is not None


_CODE = "torch._inductor.output_code:CompiledFxGraph"
HOOKS.optional(_on_module, "torch._dynamo.variables.nn_module:record_nn_module_stack")
HOOKS.optional(_on_graph, "torch._dynamo.output_graph:OutputGraph.call_user_compiler")
HOOKS.optional(_on_code, f"{_CODE}.post_compile")
HOOKS.optional(_on_call, f"{_CODE}.__call__", only_if=_has_work)
