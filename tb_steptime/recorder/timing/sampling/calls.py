"""What a line is calling, read from its bytecode, since a native function has no frame.

Only identifiers are read, never a constant.
"""

from __future__ import annotations

import dis
import re
import sys
from functools import lru_cache
from types import CodeType, FrameType
from typing import List, NamedTuple, Optional

from ...base import frames
from ...base.frames import Stack
from ...base.framework import list_contents
from ...base.guard import guarded
from ...base.threads import Chain

_Names = List[Optional[str]]

_IS_SPLIT = sys.version_info[:2] == (3, 11)
_LIST, _ITEM, _NULL = "[]", "[_]", ""  # a list display, a subscript, and the slot beside a callee
_LOADS = re.compile(r"LOAD_(NAME|GLOBAL|DEREF|FAST(?!_AND_CLEAR)\w*)")
_CALLS = re.compile(r"PRECALL|CALL(_KW|_METHOD|_FUNCTION\w*)?")
_PUSHES_NOTHING = re.compile(
    r"(POP|JUMP|LIST|DELETE)_\w+|STORE_[A-Z]+|NOP|NOT_TAKEN|KW_NAMES|EXTENDED_ARG"
)
_CONVERTERS = re.compile(r"array|asarray|tensor|as_tensor|\w*Tensor")


class Callee(NamedTuple):
    name: str
    """With as many of its attributes' owners as are plain names: `np.concatenate`, or `copy`."""
    argument: str | None
    """The first, if it is a name, an item of one, or a list display."""
    line: int

    @property
    def function(self) -> str:
        return self.name.rpartition(".")[2]


def running(frame: FrameType, line: int) -> Callee | None:
    """The call that a frame is in, unless the frame has left the line."""
    offset = frame.f_lasti
    call = by_offset(frame.f_code).get(offset)
    return call if call and call.line == line else None


def innermost(chain: Chain) -> Stack:
    """A frame for the native function that the user's line is in, if the chain ends in one."""
    call = running(*chain[0]) if frames.is_user_code(chain[0][0].f_code) else None
    return ((call.name, "", 0, False),) if call else ()


@lru_cache(maxsize=1024)
def by_offset(code: CodeType) -> dict[int, Callee]:
    """The calls by offset. Follows the interpreter's stack, with names in place of values."""
    found: dict[int, Callee] = {}
    with guarded():  # the bytecode of a newer Python
        instructions, lines = list(dis.get_instructions(code)), dict(dis.findlinestarts(code))
        # On Python 3.11, a call is two instructions, and either may make it.
        ends = [one.offset for one in instructions if one.opname != "CALL" or not _IS_SPLIT]
        ends_by_start = dict(zip(ends, [*ends[1:], len(code.co_code)]))
        stack: _Names = []
        at_targets: dict[int, _Names] = {}
        line, before = 0, ""
        for one in (one for one in instructions if one.offset in ends_by_start):
            line, stack = lines.get(one.offset) or line, at_targets.pop(one.offset, stack)
            effect = _effect(one, jump=False)
            stack = [*[None] * (2 - len(stack) - effect), *stack]  # a handler's is not known
            if one.opcode in dis.hasjrel or one.opcode in dis.hasjabs:
                at_targets.setdefault(one.argval, _after(one, stack, _effect(one, jump=True)))
            if _CALLS.fullmatch(one.opname):
                call = _call(stack[effect - 1 :], line)
                offsets = range(one.offset, ends_by_start[one.offset])
                found.update(dict.fromkeys(offsets, call) if call else {})
            is_comprehension = before == "GET_ITER" and _CALLS.fullmatch(one.opname)
            stack, before = _after(one, stack, effect), one.opname
            stack[-1] = _LIST if is_comprehension else stack[-1]
    return found


def _effect(one: dis.Instruction, jump: bool) -> int:
    if one.opname in ("NOP", "EXTENDED_ARG"):
        return 0
    if sys.version_info < (3, 8):
        is_popped = one.opname.endswith("_OR_POP") and not jump
        return dis.stack_effect(one.opcode, one.arg) - is_popped
    return dis.stack_effect(one.opcode, one.arg, jump=jump) - (one.opname == "PRECALL")


def _after(one: dis.Instruction, stack: _Names, effect: int) -> _Names:
    operation, top, size = one.opname, stack[-1], len(stack) + effect
    pushed: _Names = [None] * max(effect, 1)
    if _LOADS.fullmatch(operation):
        pushed = (
            list(one.argval) if isinstance(one.argval, tuple) else [_NULL, one.argval][-effect:]
        )
    elif operation in ("LOAD_ATTR", "LOAD_METHOD"):
        owner = top if top and not top.endswith("]") else ""
        pushed = [f"{owner}.{one.argval}", *[_NULL] * effect]
    elif operation in ("BINARY_SUBSCR", "BINARY_SLICE") or one.argrepr == "[]":
        pushed = [f"{stack[size - 1]}{_ITEM}" if stack[size - 1] else None]
    elif operation in ("BUILD_LIST", "PUSH_NULL"):
        pushed = [_LIST if operation == "BUILD_LIST" else _NULL]
    elif _PUSHES_NOTHING.fullmatch(operation):
        pushed = []
    return stack[: size - len(pushed)] + pushed


def _call(slots: _Names, line: int) -> Callee | None:
    name, argument, *_ = [*(slot for slot in slots if slot != _NULL), None, None]
    return Callee(name.lstrip("."), argument, line) if name and not name.endswith("]") else None


def conversion(frame: FrameType, call: Callee) -> str | None:
    """What a call converts item by item: lists of `values` or `arrays`, a `list`, or `tolist`."""
    if not _CONVERTERS.fullmatch(call.function):
        return "tolist" if call.function == "tolist" else None
    with guarded():  # the script changes its containers meanwhile
        variables = frames.variables(frame)
        held = _held(call.argument, variables)
        if held != "arrays":
            return held
        if call.name.startswith(("np.", "numpy.")):  # NumPy copies each array at once
            return None
        others = {one for one in by_offset(frame.f_code).values() if one.line == call.line}
        arguments = (one.argument for one in others if _CONVERTERS.fullmatch(one.function))
        return held if all(_held(one, variables) == held for one in arguments) else "some arrays"
    return None


def _held(argument: str | None, variables: dict[str, object]) -> str | None:
    if not argument or argument == _LIST:
        return argument and "list"
    path, is_item, _ = argument.partition(_ITEM)
    root, *attributes = path.split(".")
    value = variables.get(root)
    for name in attributes:
        value = object.__getattribute__(value, "__dict__").get(name)
    if not is_item:
        return list_contents(value)
    # Which item it is is not known, so only numbers all the way down are certain to be a list.
    while type(value) in (dict, list, tuple) and value:
        value = next(iter(value.values() if type(value) is dict else value))  # type: ignore[call-overload]
    return "values" if type(value) in (int, float) else None
