"""Attributes each part of an optimizer's update to a layer, in a traced step.

PyTorch's own optimizers loop over their parameters, unless they update many in one op (`foreach`,
`fused`). During one update, that loop is given a list that opens a span for each parameter.
"""

from __future__ import annotations

import sys
from contextlib import ExitStack, contextmanager
from typing import Any, Iterator, List

from ... import kit
from . import layers
from .profiler import HOOKS, KINETO


class _Parameters(List[Any]):
    rows: dict[int, str]

    def __iter__(self) -> Iterator[Any]:
        for parameter in super().__iter__():
            row = self.rows.get(id(parameter), kit.OPTIMIZER)
            with layers.span(row, kit.UPDATE):
                yield parameter


def _on_loop(call: kit.Call) -> kit.Running:
    step = kit.traced_step()
    if step is not None and call.args and type(call.args[0]) is list:
        with KINETO.named("steptime.own"):
            parameters = _Parameters(call.args[0])
            parameters.rows = layers.rows_of_parameters(step)
        call.args = (parameters, *call.args[1:])
        yield


def _on_closure(call: kit.Call) -> kit.Running:
    """Marks the closure, which runs the forward and backward passes inside the optimizer's span."""
    with KINETO.named("steptime.closure"):
        yield


def _follow_lines() -> None:
    if KINETO.lines is not None:  # unless the trace has ended meanwhile
        KINETO.lines.follow()


@contextmanager
def by_layer(call: kit.Call) -> Iterator[None]:
    closure = call.argument(1, "closure")
    if closure is not None:
        marked = HOOKS.wrap_call(closure, _on_closure)
        if "closure" in call.kwargs:
            call.kwargs = {**call.kwargs, "closure": marked}
        else:
            call.args = (call.args[0], marked, *call.args[2:])
    homes = {base.__module__ for base in type(call.args[0]).__mro__}
    with ExitStack() as undo:
        if KINETO.lines is not None and KINETO.lines.pause():
            undo.callback(_follow_lines)
        for module in (sys.modules[home] for home in homes if home.startswith("torch.optim.")):
            for name, loop in list(vars(module).items()):
                if name.startswith("_single_tensor_"):
                    undo.callback(setattr, module, name, loop)
                    setattr(module, name, HOOKS.wrap_call(loop, _on_loop))
        yield
