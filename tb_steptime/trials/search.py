"""Tries edits one after another, and keeps each that is faster and trains the same."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..analysis.steps import known_steps
from ..edits.script import Edit, Refusal
from ..errors import StepTimeError
from ..ledger.build import training_seconds
from ..model import units
from ..remedies import rarer
from ..remedies.searches import MEASURABLE_S
from ..reports import patch
from ..store.run import Run
from . import gain
from .candidates import Candidate, Made, Version, candidates, make
from .contest import Contest, Series
from .outcome import Outcome, Saving, Verification, quicker_steps
from .result import verification
from .running import Failed, Runner, TimeIsUp
from .sameness import Rejected

_TRIALS = 24  # that should fit into the time
_FEWEST_UPDATES = 32
_WHOLE_RUNS = 5  # the fewest that measure a gain
_NUMERICS = "it changes the arithmetic, which needs --allow-numerics"


class _TooLong(Refusal):
    pass


class _Tried(NamedTuple):
    """An edit that has passed its trials so far."""

    contest: Contest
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
        self._whole = max(known_steps(run), 1)
        training = max(training_seconds(run), 1e-3)
        self._each, self._startup = training / self._whole, run.seconds(run.end) - training
        wanted = max(runner.left / _TRIALS - self._startup, runner.left / _TRIALS / 2)
        updates = self._whole
        if training > 1.5 * wanted:
            updates = min(max(round(wanted / self._each), _FEWEST_UPDATES), self._whole)
        self._best = Series(Version(), updates)
        self._won: list[Contest] = []
        self._total: Saving | None = None
        self._done: set[tuple[str, str | None]] = set()
        self._untried: list[Outcome] = []
        self.outcomes: list[Outcome] = []
        self.stopped: Literal["time", "interrupt"] | None = None

    def go(self) -> None:
        """Goes on until no edit gains enough, the time is up, or the user interrupts."""
        try:
            while any(map(self.attempt, candidates(self._run))):
                self._untried.clear()
                if gain.pace(self._best.trials[0]) * self._whole < MEASURABLE_S:
                    break
                self._say("recording the edited script, to find what is slow now")
                self._run = self._runner.record(self._best.version, self._best.updates)
            if self._won:
                self._confirm()
        except Failed as failure:
            if not self._won:
                raise StepTimeError(f"the command can't be tried, since {failure}") from None
            self._say(f"the search ends here, since one more run failed: {failure}")
        except TimeIsUp:
            self.stopped = "time"
        except KeyboardInterrupt:
            self.stopped = "interrupt"
        made = {one.id for one in self._verified()}
        for outcome in (one for one in self._untried if one.where or one.id not in made):
            self._note(outcome, "not tried", outcome.reason)
        if self._is_part():
            self._note_unreached()

    def _note_unreached(self) -> None:
        """A recording of a trial doesn't show the faults that begin after its end."""
        told = {(one.id, one.where) for one in self.outcomes}
        for id_, where, _, is_minor, onset in candidates(self._users_run):
            if onset >= known_steps(self._run) and not is_minor and (id_, where) not in told:
                reason = f"it begins after update {onset:,}, which no trial reached"
                self._note(Outcome(id=id_, where=where, status="not tried"), "not tried", reason)

    def attempt(self, candidate: Candidate) -> bool:
        """Returns whether one of the alternatives was verified, and is now part of the version."""
        ready = self._prepare(candidate)
        passed = list(filter(None, (self._first_trial(*each) for each in ready)))
        passed.sort(key=lambda tried: tried.contest.seconds(tried.contest.after.trials[0]))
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
                made = make(self._run, self._best.version, edit)
                if made.version in (self._best.version, *(each.version for _, each, _ in ready)):
                    continue
                if "arithmetic" in edit.results.changes and not self._allows_numerics:
                    obstacles.insert(0, (outcome, _NUMERICS))
                    continue
                if "saves" in edit.results.changes and self._is_part():
                    rarer.check_loads(self._users_run, keeps_name=False)
                self._lengthen(edit.results.period, candidate.onset)
                ready.append((edit, made, replace(outcome, settings=made.settings)))
            except _TooLong as refusal:  # the user can mend this one
                obstacles.insert(0, (outcome, str(refusal)))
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

    def _seconds(self, updates: int) -> float:
        """How long a trial of the original should take."""
        return self._startup + updates * self._each

    def _is_part(self) -> bool:
        """Whether the run that is diagnosed is a trial's, which was stopped before its end."""
        return self._run is not self._users_run and self._best.updates < self._whole

    def _lengthen(self, period: int, onset: int) -> None:
        """Makes each half of a trial whole periods long.

        The first must reach the cost, since the second is taken to repeat until the run's end.
        """
        step, least = (2 * period, 2 * onset) if period else (1, 2 * (onset + 1))
        updates = min(math.ceil(max(self._best.updates, least) / step) * step, self._whole)
        if updates == self._best.updates:
            return
        needed = 4 * self._seconds(updates)
        if needed > self._runner.left:
            raise _TooLong(
                f"it shows only in {units.counted(updates, 'update')}, and such trials need a "
                f"--time of about {units.duration(1.5 * needed)}"
            )
        self._best = self._best.of_length(updates)

    def _first_trial(self, edit: Edit, made: Made, outcome: Outcome) -> _Tried | None:
        after = Series(made.version, self._best.updates)
        facts = edit.does, edit.results.changes, edit.compiles, bool(made.doubts)
        contest = Contest(self._runner, self._say, self._whole, self._best, after, *facts)
        try:
            if made.overrides:
                raise Rejected(f"{made.overrides} would no longer work")
            result, compared = contest.begin()
        except Rejected as rejection:
            self._note(outcome, "rejected", str(rejection))
            return None
        return _Tried(contest, replace(outcome, result=result, compared=compared))

    def _measure(self, tried: _Tried) -> bool:
        contest = tried.contest
        try:
            is_faster = contest.is_faster(contest.seconds)
            pays_later = not is_faster and contest.break_even() and contest.is_faster(gain.pace)
            if pays_later:  # further runs may show that one had only stalled
                if len(contest.after.trials) == 1:
                    contest.run_both()
                is_faster = contest.is_faster(contest.seconds)
        except Rejected as rejection:
            self._note(_unproven(tried.outcome), "rejected", str(rejection))
            return False
        saving = contest.saving()
        pays_at = contest.break_even() if is_faster or pays_later else None
        outcome = replace(tried.outcome, saving=saving, pays_at=pays_at)
        if is_faster:
            self._won.append(contest)
            self._best, self._total = contest.after, self._together().saving()
            self._note(outcome, "verified")
        elif pays_at:
            self._note(outcome, "pays later", quicker_steps(gain.gain(*contest.times(gain.pace))))
        else:
            self._note(outcome, "no gain", saving.why_none())
        return is_faster

    def _together(self) -> Contest:
        """Of the original and all the verified edits."""
        sides = self._won[0].before, self._won[-1].after
        does = self._won[0].does if len(self._won) == 1 else "All the verified edits."
        changes = {each for one in self._won for each in one.changes}
        compiles = any(one.compiles for one in self._won)
        return Contest(self._runner, self._say, self._whole, *sides, does, changes, compiles)

    def _confirm(self) -> None:
        """Narrows the interval of the patch's gain, and withdraws a patch that doesn't hold."""
        contest, length = self._together(), self._won[-1].after.updates
        if _WHOLE_RUNS * self._seconds(self._whole) < self._runner.left:
            length = self._whole
        contest.before = contest.before.of_length(length)
        contest.after = contest.after.of_length(length)
        self._say("measuring the gain more closely")
        try:
            if not (contest.before.trials and contest.after.trials):
                found = contest.begin()
                self._claim(contest.saving(), **found._asdict())
            while contest.narrow():
                self._claim(contest.saving())
        except Rejected as rejection:
            self._withdraw("rejected", str(rejection))
        if self._total and self._total.low_s <= 0:
            self._withdraw("no gain", self._total.why_none())

    def _claim(self, saving: Saving, **compared: object) -> None:
        """What is learned of a patch of one edit is learned of that edit."""
        self._total = saving
        if len(self._won) == 1:
            index = self.outcomes.index(self._verified()[0])
            self.outcomes[index] = replace(self.outcomes[index], saving=saving, **compared)

    def _withdraw(self, status: str, reason: str) -> None:
        verified = self._verified()
        self.outcomes = [one for one in self.outcomes if one not in verified]
        self._best, self._won, self._total = self._won[0].before, [], None
        for outcome in verified:
            together = "together with the other edits, " * (len(verified) > 1)
            self._note(_unproven(outcome), status, f"in further trials, {together}{reason}")

    def _verified(self) -> list[Outcome]:
        return [one for one in self.outcomes if one.status == "verified"]

    def result(self, directory: str | None) -> tuple[Verification, bytes]:
        facts = self._best.version, self.outcomes, self._total, self.stopped
        return verification(self._users_run, *facts, directory)


def _unproven(outcome: Outcome) -> Outcome:
    return replace(outcome, result=None, compared=[], saving=None, pays_at=None)
