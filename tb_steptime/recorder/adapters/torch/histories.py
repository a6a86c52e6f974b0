"""Detects a script that keeps the autograd graphs of past steps alive, as a list of losses does."""

from __future__ import annotations

import linecache
import re
import weakref
from collections import deque
from typing import Any

from ... import kit

_EVERY = 8  # backward passes
_WATCHED = 4
_REACH = 40  # lines after the backward pass
_LOSS = re.compile(r"(\w+)\)?\.backward\(|\.backward\((\w+)")


class _Tag:
    """Attached to an autograd graph, and lives exactly as long as that graph."""


class Graphs(kit.Notes):
    def __init__(self) -> None:
        self._passes, self._retained, self._is_told = 0, 0, False
        self._tags: deque[weakref.ref[_Tag]] = deque(maxlen=_WATCHED)

    def before_backward(self, recorder: kit.Recorder, call: kit.Call) -> None:
        self._passes += 1
        if self._is_told or self._passes % (_EVERY if self._passes < 1000 else _EVERY + 1):
            return
        is_retained = len(call.args) > 2 and call.args[2] is True
        self._retained = self._retained + 1 if is_retained else 0
        if self._retained == _WATCHED:
            kit.note_option("retain_graph")
        if len(self._tags) == _WATCHED and None not in [tag() for tag in self._tags]:
            self._is_told = True
            backward, keeper, name = _lines()
            recorder.sources.want(keeper or backward)
            loss = kit.plain(name) if keeper else None
            kit.note_option("kept_graphs", keeper or backward, loss=loss)
        outputs: Any = call.args[0]
        node = getattr(outputs[0], "grad_fn", None) if len(outputs) else None
        if node is not None:
            tag = node.metadata["tb_steptime"] = _Tag()
            self._tags.append(weakref.ref(tag))


def _lines() -> tuple[str | None, str | None, str | None]:
    """Returns the backward call's line, a nearby line that stores the loss, and the loss's name."""
    where, frame = kit.frames.where(), next(kit.frames.user_frames(), None)
    if frame is None or where is None:
        return None, None, None
    lines = linecache.getlines(frame.f_code.co_filename)
    found = _LOSS.search("".join(lines[frame.f_lineno - 1 : frame.f_lineno]))
    if found:
        name = found[1] or found[2]
        keeps = re.compile(rf"[^#]*(\.append\(|\+=|=.* \+ )[^#]*(?<![\w.(]){name}\b(?![.\[(])")
        appends = re.compile(rf"[^#]*\.append\(\(?{name}\b(?![.\[(])")
        after = range(frame.f_lineno, min(frame.f_lineno + _REACH, len(lines)))
        for index in after:
            if keeps.match(lines[index]) or appends.match(lines[index]):
                return where, f"{where.rpartition(':')[0]}:{index + 1}", name
    return where, None, None
