"""Finds the line of a slow operator, such as `x in items`, that kept the sampler waiting.

Python yields the interpreter lock only after a native call, at a function's start, and at a loop's
end. So an operator's time is seen at the next of those, often on a later line.
"""

from __future__ import annotations

import dis
import re
from functools import lru_cache
from types import CodeType

from ...base import frames
from ...base.threads import Chain
from . import calls

_RESUME = dis.opmap.get("RESUME")
_INSTANT = re.compile(r"(time|perf_counter|monotonic)(_ns)?|len|append|range|enumerate|zip|get")
# From the least likely to be slow. A call's line stands for the end of the function that it ran,
# and an assignment frees the old value.
_SUSPECTS = (
    r"(PRE)?CALL\w*|STORE_\w+|DELETE_\w+",
    r"(BINARY|INPLACE)_\w+|COMPARE_OP|LIST_EXTEND",
    r"CONTAINS_OP",
)
_NOBODY = -1, 0
_LONGEST = 32  # bytes of an instruction, with its caches


def at_slow_line(chain: Chain) -> Chain:
    """Moves a late sample back, if it is at a place that cannot itself have taken any time."""
    frame = chain[0][0]
    has_just_begun = frame.f_lasti < 0 or frame.f_code.co_code[frame.f_lasti] == _RESUME
    moved = chain[1:] if has_just_begun and len(chain) > 1 else chain
    frame, line = moved[0]
    if not frames.is_user_code(frame.f_code):
        return chain
    offset, call = frame.f_lasti, calls.running(frame, line)
    is_instant = call is not None and _INSTANT.fullmatch(call.function)
    is_jump = "JUMP" in dis.opname[frame.f_code.co_code[offset]]
    suspect = _suspects(frame.f_code).get(offset) if has_just_begun or is_instant or is_jump else 0
    return [(frame, suspect), *moved[1:]] if suspect else chain


@lru_cache(maxsize=256)
def _suspects(code: CodeType) -> dict[int, int]:
    """For each offset, the line of the likeliest operator on any way from the previous call."""
    found: dict[int, int] = {}
    at_targets: dict[int, tuple[int, int]] = {}
    lines, callees = dict(dis.findlinestarts(code)), calls.by_offset(code)
    best, line, before = _NOBODY, 0, ""
    for one in dis.get_instructions(code):
        line = lines.get(one.offset) or line
        best = max(best, at_targets.pop(one.offset, _NOBODY))
        callee = callees.get(one.offset)
        if one.opname != "CALL" or before != "PRECALL":
            found.update(dict.fromkeys(range(one.offset, one.offset + _LONGEST), best[1]))
        rank = next((at for at, ops in enumerate(_SUSPECTS) if re.fullmatch(ops, one.opname)), -1)
        if "CALL" in one.opname:
            best = best if callee and _INSTANT.fullmatch(callee.function) else (rank, line)
        elif rank >= 0 and before not in ("LOAD_CONST", "LOAD_SMALL_INT"):
            best = max(best, (rank, line))
        if one.opcode in dis.hasjrel or one.opcode in dis.hasjabs:
            at_targets[one.argval] = max(best, at_targets.get(one.argval, _NOBODY))
        before = one.opname
    return found
