"""How long a process may stand still before it counts as hung, for the recorder and the reader."""

from __future__ import annotations

import re
from typing import Any, Sequence

STOPPED_S = 3
"""For a process that was then stopped: whoever stopped it had already lost patience."""
RUNNING_S = 10
WAITING_S = 30
"""Before the first step, in a busy `while` loop, and for a rank, which may wait for another."""
SLOW_S = 60
"""In a save, an evaluation step, freeing an iterator, or computing with no sign of progress."""
AT_WORK_S = 600
"""In a compile, or while start-up, a save or an evaluation step keeps a core busy."""

_USUAL_STEPS, _LONGEST_PAUSES = 10, 1.5
_IDLE = re.compile(r"multiprocessing/pool\.py:worker$|:_process_worker$|^bdb\.py:")


def patience_ns(least_s: float, usual_ns: float, longest_ns: float) -> float:
    """Judges by the process's usual step, and its longest earlier pause."""
    return max(least_s * 1e9, _USUAL_STEPS * usual_ns, _LONGEST_PAUSES * longest_ns)


def waits_for_work(stack: Sequence[Sequence[Any]]) -> bool:
    """Whether this is the stack of a pool's worker with no task left, or of a debugger."""
    for function, file, _, is_users in reversed(stack):
        if is_users or _IDLE.search(f"{file}:{function}"):
            return not is_users
    return False
