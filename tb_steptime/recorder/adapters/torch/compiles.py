"""`torch.compile`: each compile with its reason, and keeping our hooks out of what it compiles."""

from __future__ import annotations

import re
from types import CodeType
from typing import Any

from ... import core

HOOKS = core.Hooks("the compiles of torch.compile", "steps")

_MOST_FUNCTIONS = 2000
_SIZE = re.compile(r"tensor '(.+?)' (size|rank|stride) mismatch.*?expected (\S+?), actual (\S+)")
_DTYPE = re.compile(r"tensor '(.+?)' dtype mismatch. expected (\S+?), actual (\S+)")
_NUMBERED = re.compile(r"^[\d/]+: ")
_VALUE = re.compile(r"([\w.\[\]'\"]+) == (\S+)")
_FROM_LOCALS = re.compile(r"L\['(\w+)'\]")

is_under_way = False
"""Set while compiling.

The compiler runs modules and autograd on fake tensors, which is not a step.
"""
_reasons: list[str] = []


class _Counts(core.Notes):
    def __init__(self) -> None:
        self.by_source: dict[tuple[str, int, str], int] = {}


def hide_hooks(torch: Any, passing: CodeType) -> None:
    """Keeps Dynamo out of our hooks.

    `passing` is one more frame of ours between user and PyTorch.
    """
    frames = torch._C._dynamo.eval_frame

    def skip(code: CodeType, with_callees: bool) -> None:
        if hasattr(frames, "set_code_exec_strategy"):
            actions = frames._FrameAction
            below = actions.SKIP if with_callees else actions.DEFAULT
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(actions.SKIP, below))
        else:
            frames.skip_code(code)

    core.hide_from_compiler(torch.compiler.is_dynamo_compiling, skip)
    skip(torch.compiler.is_dynamo_compiling.__code__, True)
    skip(passing, False)


def _change(reason: str, variables: dict[str, Any]) -> dict[str, str]:
    """Describes what caused a recompile, from the text of the guard that failed."""
    reason = _FROM_LOCALS.sub(r"\1", reason.strip().partition("\n")[0].partition("  #")[0])
    reason = _NUMBERED.sub("", reason)
    size, dtype, value = (each.match(reason) for each in (_SIZE, _DTYPE, _VALUE))
    if size:
        return {"argument": size[1], "was": size[3], "now": size[4], "how": "shape"}
    if dtype:
        return {"argument": dtype[1], "was": dtype[2], "now": dtype[3], "how": "dtype"}
    if value:
        now = variables.get(value[1])
        shown = repr(now) if isinstance(now, (int, float, str)) else "another value"
        return {"argument": value[1], "was": value[2], "now": shown[:80], "how": "value"}
    return {"argument": reason[:120], "was": "true", "now": "false", "how": "guard"}


def _on_compile(call: core.Call) -> core.Running:
    global is_under_way
    recorder, code = core.current(), call.args[0]
    if recorder is None or is_under_way:
        return
    del _reasons[:]
    with recorder.compiling() as facts:
        is_under_way = True
        try:
            yield
        finally:
            is_under_way = False
        if facts is None:
            return
        counts = recorder.notes(_Counts).by_source
        source = code.co_filename, code.co_firstlineno, code.co_name
        count = counts.get(source, 0) + 1
        if count > 1 or len(counts) < _MOST_FUNCTIONS:
            counts[source] = count
        name = re.sub(r"^torch_dynamo_resume_in_(.*)_at_\d+$", r"\1", core.frames.name_of(code))
        is_wrapper = code.co_filename.endswith("external_utils.py")  # around PyTorch's own modules
        facts.update(
            function=type(call.args[2].get("fn")).__name__ if is_wrapper else name,
            where=core.frames.where(),
            defined=None if is_wrapper else core.frames.definition(code),
            count=count,
            fresh=count > 1 and not _reasons,
            changed=[_change(reason, call.args[2]) for reason in _reasons[:1]],
        )


def _on_reasons(call: core.Call) -> core.Running:
    yield
    _reasons.extend(map(str, call.result or ()))


def _on_backward_compile(call: core.Call) -> core.Running:
    """Inductor compiles a backward pass only when it first runs."""
    global is_under_way
    recorder = core.current()
    if recorder is None or is_under_way:
        return
    with recorder.compiling() as facts:
        is_under_way = True
        try:
            yield
        finally:
            is_under_way = False
        if facts is not None:
            facts.update(function="the backward pass", where=core.frames.where())


HOOKS.add(_on_compile, "torch._dynamo.convert_frame:_compile", needed=False)
HOOKS.add(
    _on_reasons,
    "torch._dynamo.guards:get_and_maybe_log_recompilation_reasons",
    "torch._dynamo.guards:get_and_maybe_log_recompilation_reason",  # its name until PyTorch 2.5
    needed=False,
)
HOOKS.add(_on_backward_compile, "torch._inductor.compile_fx:compile_fx_backward", needed=False)
