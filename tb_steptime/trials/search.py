"""Tries edits one after another, and keeps each that is faster and trains the same."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..analysis.steps import known_steps
from ..edits.diff import unified
from ..edits.script import Edit, Refusal
from ..errors import StepTimeError
from ..ledger.build import training_seconds
from ..model import records, units
from ..remedies import rarer
from ..remedies.searches import MEASURABLE_S
from ..reports import patch
from ..store.run import Run
from . import gain, sameness
from .candidates import Candidate, Made, Version, candidates, make
from .outcome import Outcome, Saving, Verification, quicker_steps
from .running import Failed, Runner, TimeIsUp, Trial
from .sameness import Rejected

_TRIALS = 24  # that should fit into the time
_FEWEST_UPDATES = 32
_MOST_FOR_NOISE = 5  # runs of the original
_COMPILING_S = 300
_NUMERICS = "it changes the arithmetic, which needs --allow-numerics"


class _Tried(NamedTuple):
    """An edit that has passed its trials so far."""

    edit: Edit
    made: Made
    trials: list[Trial]
    outcome: Outcome


class Search:
    """`say` gets progress, and `tell` each outcome as soon as it is known."""

    def __init__(
        self,
        run: Run,
        runner: Runner,
        allows_numerics: bool = False,
        say: Callable[[str], None] = lambda text: None,
        tell: Callable[[Outcome], None] = lambda outcome: None,
    ) -> None:
        self._run, self._runner, self._allows_numerics = run, runner, allows_numerics
        self._say, self._tell, self._users_run = say, tell, run
        self._start = next((one.started_in for one in run.records(records.Process)), None)
        self._whole = max(known_steps(run), 1)
        training = max(training_seconds(run), 1e-3)
        self._each, self._startup = training / self._whole, run.seconds(run.end) - training
        wanted = max(runner.left / _TRIALS - self._startup, runner.left / _TRIALS / 2)
        self._updates = self._whole
        if training > 1.5 * wanted:
            self._updates = min(max(round(wanted / self._each), _FEWEST_UPDATES), self._whole)
        self._version, self._baseline = Version(), list[Trial]()
        self._original: list[Trial] = []
        self._done: set[tuple[str, str | None]] = set()
        self._untried: list[Outcome] = []
        self.outcomes: list[Outcome] = []
        self.stopped: Literal["time", "interrupt"] | None = None

    def go(self) -> None:
        """Goes on until no edit gains enough, the time is up, or the user interrupts."""
        try:
            while any(map(self.attempt, candidates(self._run))):
                self._untried.clear()
                if gain.pace(self._baseline[0]) * self._whole < MEASURABLE_S:
                    break
                self._say("recording the edited script, to find what is slow now")
                self._run = self._runner.record(self._version, self._updates)
        except Failed as failure:
            if not self._verified():
                raise StepTimeError(f"the command can't be tried, since {failure}") from None
            self._say(f"the search ends here, since one more run failed: {failure}")
        except TimeIsUp:
            self.stopped = "time"
        except KeyboardInterrupt:
            self.stopped = "interrupt"
        made = {one.id for one in self._verified()}
        for outcome in (one for one in self._untried if one.where or one.id not in made):
            self._note(outcome, "not tried", outcome.reason)

    def attempt(self, candidate: Candidate) -> bool:
        """Returns whether one of the alternatives was verified, and is now part of the version."""
        ready = self._prepare(candidate)
        passed = list(filter(None, (self._first_trial(*each) for each in ready)))
        passed.sort(key=lambda tried: self._seconds(tried.trials)[0])
        is_won = False
        for tried in passed:
            if is_won:
                self._note(tried.outcome, "no gain", "another edit for this was faster")
            else:
                is_won = self._measure(tried)
        return is_won

    def _note(self, outcome: Outcome, status: str, reason: str | None = None) -> None:
        if status != "verified":
            self._done.add((outcome.id, outcome.does))
        self.outcomes.append(replace(outcome, status=status, reason=reason))
        self._tell(self.outcomes[-1])

    def _prepare(self, candidate: Candidate) -> list[tuple[Edit, Made, Outcome]]:
        """The alternatives that can be made, with trials long enough to show each."""
        plain = Outcome(id=candidate.id, where=candidate.where, status="not tried")
        ready: list[tuple[Edit, Made, Outcome]] = []
        obstacles: list[tuple[Outcome, str]] = []
        for edit in (one for one in candidate.edits if (plain.id, one.does) not in self._done):
            outcome = replace(plain, does=edit.does, notes=patch.notes_on(edit))
            try:
                made = make(self._run, self._version, edit)
                if made.version in (self._version, *(other.version for _, other, _ in ready)):
                    continue
                if "arithmetic" in edit.results.changes and not self._allows_numerics:
                    obstacles.insert(0, (outcome, _NUMERICS))
                    continue
                if "saves" in edit.results.changes and self._is_part():
                    rarer.check_loads(self._users_run, keeps_name=False)
                self._lengthen(edit.results.period)
                ready.append((edit, made, replace(outcome, settings=made.settings)))
            except Refusal as refusal:
                obstacles.append((outcome, str(refusal)))
            except Exception as error:  # a failure loses only this edit
                obstacles.append((outcome, f"making it failed ({type(error).__name__})"))
        if not candidate.edits:
            obstacles.append((plain, "the change depends on what your code means; see the report"))
        for outcome, reason in [] if ready or candidate.is_minor else obstacles[:1]:
            does = None if outcome.does == "Nothing." else outcome.does
            self._untried.append(replace(outcome, does=does, notes=None, reason=reason))
        return ready

    def _is_part(self) -> bool:
        """Whether the run that is diagnosed is a trial's, which was stopped before its end."""
        return self._run is not self._users_run and self._updates < self._whole

    def _lengthen(self, period: int) -> None:
        """Makes each half of a trial a whole number of periods."""
        if not period or self._updates == self._whole or self._updates % (2 * period) == 0:
            return
        updates = min(math.ceil(self._updates / (2 * period)) * 2 * period, self._whole)
        needed = 4 * (self._startup + updates * self._each)
        if needed > self._runner.left:
            raise Refusal(
                f"it shows only in {units.counted(updates, 'update')}, and such trials need a "
                f"--time of about {units.duration(1.5 * needed)}"
            )
        self._updates, self._baseline = updates, []

    def _trial(self, version: Version, patience: float = math.inf) -> Trial:
        if self._baseline and self._runner.left < self._baseline[-1].wall / 2:
            raise TimeIsUp
        return self._runner.trial(version, self._updates, patience)

    def _run_baseline(self) -> None:
        name = "the script as edited so far" if self._verified() else "the original"
        self._say(f"running {name}, for up to {units.counted(self._updates, 'update')}")
        self._baseline.append(self._trial(self._version))
        if not self._verified():
            self._original = self._baseline

    def _run_edited(self, edit: Edit, made: Made) -> tuple[Trial, sameness.Sameness]:
        self._say(f"trying: {edit.does}")
        patience = 3 * self._baseline[0].wall + (_COMPILING_S if edit.compiles else 30)
        try:
            trial = self._trial(made.version, patience)
        except Failed as failure:
            raise Rejected(str(failure)) from None
        changes, number = edit.results.changes, 1
        while True:
            first, other = self._baseline[0], self._baseline[number]
            try:
                return trial, sameness.compare(first, other, trial, changes, bool(made.doubts))
            except sameness.Slight:
                if (number := number + 1) == _MOST_FOR_NOISE:
                    raise
            if number == len(self._baseline):
                self._run_baseline()

    def _first_trial(self, edit: Edit, made: Made, outcome: Outcome) -> _Tried | None:
        try:
            if made.overrides:
                raise Rejected(f"{made.overrides} would no longer work")
            while len(self._baseline) < 2:
                self._run_baseline()
            trial, (result, compared) = self._run_edited(edit, made)
        except Rejected as rejection:
            self._note(outcome, "rejected", str(rejection))
            return None
        return _Tried(edit, made, [trial], replace(outcome, result=result, compared=compared))

    def _seconds(self, trials: list[Trial]) -> list[float]:
        return [gain.seconds(one, self._whole) for one in trials]

    def _is_faster(self, tried: _Tried, measure: Callable[[Trial], float]) -> bool:
        while True:
            times = ([*map(measure, trials)] for trials in (self._baseline, tried.trials))
            if (answer := gain.is_faster(*times)) is not None:
                return answer
            self._run_both(tried)

    def _run_both(self, tried: _Tried) -> None:
        self._run_baseline()
        tried.trials.append(self._run_edited(tried.edit, tried.made)[0])

    def _measure(self, tried: _Tried) -> bool:
        whole = partial(gain.seconds, updates=self._whole)
        try:
            is_faster = self._is_faster(tried, whole)
            starts_slowly = not is_faster and gain.break_even(self._baseline, tried.trials)
            pays_later = starts_slowly and self._is_faster(tried, gain.pace)
            if pays_later:  # further runs may show that one had only stalled
                if len(tried.trials) == 1:
                    self._run_both(tried)
                is_faster = self._is_faster(tried, whole)
        except Rejected as rejection:
            self._note(replace(tried.outcome, result=None, compared=[]), "rejected", str(rejection))
            return False
        saving = self._saving(self._baseline, tried.trials)
        pays_at = gain.break_even(self._baseline, tried.trials) if is_faster or pays_later else None
        outcome = replace(tried.outcome, saving=saving, pays_at=pays_at)
        if is_faster:
            self._version, self._baseline = tried.made.version, tried.trials
            self._note(outcome, "verified")
        elif pays_at:
            paces = ([*map(gain.pace, each)] for each in (self._baseline, tried.trials))
            self._note(outcome, "pays later", quicker_steps(gain.gain(*paces)))
        else:
            self._note(outcome, "no gain", saving.why_none())
        return is_faster

    def _saving(self, before: list[Trial], after: list[Trial]) -> Saving:
        ran = after[0].ranks[0]
        updates = ran.updates if ran.is_whole else max(self._whole, ran.updates)
        found = gain.gain(self._seconds(before), self._seconds(after))
        return Saving.of(found, updates, ran.updates, (len(before), len(after)))

    def _verified(self) -> list[Outcome]:
        return [one for one in self.outcomes if one.status == "verified"]

    def result(self, directory: str | None) -> tuple[Verification, bytes]:
        """All outcomes, and the diff of the verified edits. It applies in `directory` if it can."""
        version, verified = self._version, self._verified()
        changed = [
            path for path, data in version.originals.items() if version.patched(path) != data
        ]
        base = (
            patch.base_of(changed, os.path.realpath(self._start or "."), directory)
            if changed
            else None
        )
        diff = b"".join(
            unified(os.path.relpath(path, base), version.originals[path], version.patched(path))
            for path in sorted(changed)
        )
        notes = [[one.title, " ".join(one.sentences())] for one in verified]
        text = patch.with_header(diff, base or "", notes)
        saving = verified[-1].saving if verified else None
        if len(verified) > 1 and self._baseline:
            saving = self._saving(self._original, self._baseline)
        return Verification(
            edits=self.outcomes,
            saving=saving,
            settings=list(version.settings.values()),
            diff=text.decode(errors="backslashreplace"),
            directory=base,
            stopped=self.stopped,
        ), text
