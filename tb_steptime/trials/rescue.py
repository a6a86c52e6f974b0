"""Tries the cures of a run that ran out of memory, until one gets well past that point."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from ..analysis.steps import known_steps
from ..edits.script import Edit, Refusal
from ..errors import StepTimeError
from ..model import units
from ..reports import patch
from ..store.run import Run
from .candidates import Candidate, Version, candidates, make
from .contest import Contest, Series
from .outcome import Outcome, Verification
from .result import verification
from .running import Failed, Runner, TimeIsUp
from .sameness import Rejected

_FURTHER, _FEWEST_UPDATES = 3, 16
_RAN_OUT = re.compile(r"(?i)out ?of ?memory|allocate|MemoryError")


class Rescue:
    """It is used as a `Search` is."""

    def __init__(
        self, run: Run, runner: Runner, say: Callable[[str], None], tell: Callable[[Outcome], None]
    ) -> None:
        self._run, self._runner, self._say, self._tell = run, runner, say, tell
        self._done = known_steps(run) if run.kind == "train" else 0
        self._length = max(_FURTHER * (self._done + 1), _FEWEST_UPDATES)
        # A trial stops at the update after its last, and the original must get that far.
        self._original = Series(Version(), self._done - 1)
        self._version = Version()
        self.outcomes: list[Outcome] = []
        self.stopped: Literal["time", "interrupt"] | None = None

    def go(self) -> None:
        crash = next(candidates(self._run))
        try:
            if crash.edits:
                self._see_it_fail()
            else:
                reason = (
                    "none of the cures that are predicted to fit is a plain edit; see the report"
                )
                self._note(
                    Outcome(id=crash.id, where=crash.where, status="not tried", reason=reason)
                )
            for edit in crash.edits:
                if self._attempt(crash, edit):
                    break
        except Failed as failure:
            raise StepTimeError(f"the command can't be tried, since {failure}") from None
        except TimeIsUp:
            self.stopped = "time"
        except KeyboardInterrupt:
            self.stopped = "interrupt"

    def _see_it_fail(self) -> None:
        self._say("running the original, until it runs out of memory")
        try:
            self._runner.trial(Version(), self._length)
        except Failed as failure:
            if _RAN_OUT.search(str(failure)):
                return
            raise
        raise Failed("it does not run out of memory here, so no cure can be proven")

    def _note(self, outcome: Outcome) -> bool:
        self.outcomes.append(outcome)
        self._tell(outcome)
        return outcome.status == "verified"

    def _attempt(self, crash: Candidate, edit: Edit) -> bool:
        outcome = Outcome(id=crash.id, where=crash.where, does=edit.does, status="not tried")
        try:
            version = make(self._run, Version(), edit).version
        except Refusal as refusal:
            return self._note(replace(outcome, reason=str(refusal)))
        self._say(f"trying: {edit.does}")
        try:
            seen = self._runner.trial(version, self._length).ranks[0]
        except Failed as failure:
            return self._note(replace(outcome, status="rejected", reason=str(failure)))
        reason = (
            f"it {'finishes, after' if seen.is_whole else 'is still training after'} "
            f"{units.counted(seen.updates, 'update')}, and the original runs out of memory after "
            f"{self._done:,}"
        )
        outcome = replace(outcome, notes=patch.notes_on(edit))
        if self._original.updates > 0:
            after, facts = (
                Series(version, self._original.updates),
                (edit.does, edit.results.changes),
            )
            contest = Contest(
                self._runner, self._say, self._done, self._original, after, *facts, False
            )
            try:
                outcome = replace(outcome, **contest.begin()._asdict())
            except Rejected as rejection:
                return self._note(replace(outcome, status="rejected", reason=str(rejection)))
        else:
            reason += ", too few to compare their training"
        self._version = version
        return self._note(replace(outcome, status="verified", reason=reason))

    def result(self, directory: str | None) -> tuple[Verification, bytes]:
        return verification(self._run, self._version, self.outcomes, None, self.stopped, directory)
