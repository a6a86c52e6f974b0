"""`torch.compile`: each compile with its reason, and keeping our hooks out of what it compiles."""

from __future__ import annotations

import re
import sys
from contextlib import contextmanager
from types import CodeType
from typing import Any, Iterator

from ... import kit
from ...kit import Argument

HOOKS = kit.Hooks("the compiles of torch.compile", "steps")

_MOST_BREAKS = 200
_SIZE = re.compile(r"tensor '(.+?)' (size|rank|stride) mismatch.*?expected (\S+?), actual (\S+)")
_DTYPE = re.compile(r"tensor '(.+?)' dtype mismatch. expected (\S+?), actual (\S+)")
_NUMBERED = re.compile(r"^[\d/]+: ")
_VALUE = re.compile(r"([\w.\[\]'\"]+) == (\S+)")
_FROM_LOCALS = re.compile(r"L\['(\w+)'\]")

is_under_way = False
"""Set while compiling.

The compiler runs modules and autograd on fake tensors, which is not a step.
"""
has_run = False
_reasons: list[str] = []
_breaks: set[tuple[str | None, str]] = set()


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

    kit.hide_from_compiler(torch.compiler.is_dynamo_compiling, skip)
    skip(torch.compiler.is_dynamo_compiling.__code__, True)
    skip(passing, False)


def _change(reason: str, variables: dict[str, Any]) -> tuple[str, Argument, Argument]:
    """What caused a recompile, and what it was and is, from the text of the guard that failed."""
    reason = _FROM_LOCALS.sub(r"\1", reason.strip().partition("\n")[0].partition("  #")[0])
    reason = _NUMBERED.sub("", reason)
    size, dtype, value = (each.match(reason) for each in (_SIZE, _DTYPE, _VALUE))
    if size:
        return size[1], Argument(shape=size[3]), Argument(shape=size[4])
    if dtype:
        return dtype[1], Argument(dtype=dtype[2]), Argument(dtype=dtype[3])
    if value:
        now = variables.get(value[1])
        shown = repr(now) if isinstance(now, (int, float, str)) else "another value"
        return value[1], Argument(value[2]), Argument(shown[:80])
    return reason[:120], Argument(guard="true"), Argument(guard="false")


@contextmanager
def _compiling(recorder: kit.Recorder) -> Iterator[kit.Record | None]:
    global is_under_way, has_run
    with kit.compiles.timed(recorder) as facts:
        is_under_way = has_run = True
        try:
            yield facts
        finally:
            is_under_way = False


def _on_compile(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    if not is_under_way:
        del _reasons[:]
        with _compiling(recorder) as facts:
            yield
            if facts is not None:
                facts.update(_facts(recorder, call.args[0], call.args[2]))


def _facts(recorder: kit.Recorder, code: Any, variables: dict[str, Any]) -> kit.Record:
    source = code.co_filename, code.co_firstlineno, code.co_name
    name = re.sub(r"^torch_dynamo_resume_in_(.*)_at_\d+$", r"\1", kit.frames.name_of(code))
    if code.co_filename.endswith("external_utils.py"):  # a wrapper around PyTorch's own modules
        name, code = type(variables.get("fn")).__name__, None
    before, after = {}, {}
    for reason in _reasons[:1]:
        argument, was, now = _change(reason, variables)
        before[argument], after[argument] = was, now
    return kit.compiles.describe(recorder, name, code, not _reasons, after, source, before)


def _on_reasons(call: kit.Call) -> kit.Running:
    yield
    _reasons.extend(map(str, call.result or ()))


def _on_break(call: kit.Call) -> None:
    """The first line of the error's text is the reason. The rest may show the script's values."""
    error = call.argument(3, "exc")
    stack = getattr(error, "real_stack", None) or call.argument(3, "user_stack")
    stack = stack or sys.modules["torch._guards"].TracingContext.extract_stack()
    lines = [(kit.frames.source(frame.filename), frame.lineno) for frame in stack]
    own = [f"{file}:{line}" for (file, is_users, _), line in lines if is_users]
    where = own[-1] if own else kit.frames.where()
    reason = str(getattr(error, "msg", None) or call.argument(2, "reason")).strip()
    key = where, reason.partition("\n")[0][:200]
    if key not in _breaks and len(_breaks) < _MOST_BREAKS:
        _breaks.add(key)
        kit.remember("graph_break", where=where, reason=key[1])


def _on_backward_compile(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    """Inductor compiles a backward pass only when it first runs."""
    if not is_under_way:
        with _compiling(recorder) as facts:
            yield
            if facts is not None:
                facts.update(function="the backward pass", where=kit.frames.where())


HOOKS.optional(_on_compile, "torch._dynamo.convert_frame:_compile")
# Its name has no "s" until PyTorch 2.5.
HOOKS.optional(_on_reasons, "torch._dynamo.guards:get_and_maybe_log_recompilation_reason(s|)")
HOOKS.optional(_on_backward_compile, "torch._inductor.compile_fx:compile_fx_backward")
HOOKS.optional(
    _on_break, "torch._dynamo.symbolic_convert:InstructionTranslatorBase.log_graph_break"
)
