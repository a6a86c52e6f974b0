"""What is told of each edit that was tried, to people and to programs."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from ..model import units
from .gain import Gain
from .sameness import Result

_RESULTS = {
    "same": "Given the same random draws, it trains the same",
    "noise": "It trains the same, within the script's own noise",
    "intended": "It differs only as intended",
}


class Saving(Struct, frozen=True):
    """For a run of `updates`, from the command's start, but without its imports."""

    before_s: float
    saved_s: float
    low_s: float
    high_s: float
    """With `low_s`, the 95% interval."""
    updates: int
    basis: Literal["measured", "extrapolated"]
    trial_updates: int
    trials: tuple[int, int]
    """How many there were, without the edit and with it."""

    @classmethod
    def of(cls, gain: Gain, updates: int, ran: int, trials: tuple[int, int]) -> Saving:
        low, high = gain.saved - gain.margin, min(gain.saved + gain.margin, gain.before)
        basis: Literal["measured", "extrapolated"] = (
            "measured" if ran >= updates else "extrapolated"
        )
        return cls(gain.before, gain.saved, low, high, updates, basis, ran, trials)

    def why_none(self) -> str:
        if self.high_s < 0:
            more, before = units.duration(-self.saved_s), units.duration(self.before_s)
            return f"it adds {more} to {before}"
        return f"it is not shown to save 5%; the trials give {self}"

    def __str__(self) -> str:
        times = self.saved_s, self.before_s, self.low_s, self.high_s
        saved, before, low, high = map(units.duration, times)
        source = f", extrapolated from {self.trial_updates:,}" * (self.basis == "extrapolated")
        return (
            f"{saved} of {before} ({units.percent(self.saved_s / self.before_s)}; 95% interval "
            f"{low} to {high}) in {units.counted(self.updates, 'update')}{source}"
        )


def quicker_steps(pace: Gain) -> str:
    share, low, high = (
        units.percent((pace.saved + side * pace.margin) / pace.before) for side in (0, -1, 1)
    )
    return (
        f"its steps take {share} less time (95% interval {low} to {high}), but this run is too "
        "short to gain by it"
    )


class Outcome(Struct, frozen=True, kw_only=True):
    id: str
    """A finding's, or the name of a value that was searched for."""
    where: str | None
    does: str | None = None
    status: Literal["verified", "pays later", "no gain", "rejected", "not tried"]
    reason: str | None = None
    """Why it is not verified; or for a cure of running out of memory, what was shown."""
    result: Result | None = None
    compared: list[str] = []
    notes: str | None = None
    """How it can change results, and what it assumes."""
    settings: list[str] = []
    saving: Saving | None = None
    pays_at: int | None = None
    """The update by which it has made up for a slower start."""

    @property
    def title(self) -> str:
        place = f" at {self.where}" if self.where else ""
        return f"{self.id}{place}" + (f": {self.does}" if self.does else ".")

    def sentences(self) -> list[str]:
        said = [f"{self.status.capitalize()}: {self.reason or f'it saves {self.saving}'}."]
        if self.pays_at:
            said.append(f"It starts more slowly, and has paid for itself by step {self.pays_at:,}.")
        if self.status == "verified" or (self.result and self.status != "no gain"):
            said += [f"{_RESULTS[self.result]}: {'; '.join(self.compared)}."] if self.result else []
            said += [self.notes] if self.notes else []
            said += [f"No patch can make this change: {each}." for each in self.settings]
        return said


class Verification(Struct, frozen=True, kw_only=True):
    """What `fix --verify --format json` prints."""

    schema: int = 1
    edits: list[Outcome]
    saving: Saving | None
    """That of all the verified edits together."""
    settings: list[str]
    diff: str
    directory: str | None
    """Where the diff applies."""
    stopped: Literal["time", "interrupt"] | None
