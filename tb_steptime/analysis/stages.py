"""An input pipeline as the report shows it: its stages, and how long a step waits for them."""

from __future__ import annotations

from msgspec import Struct, field

MATTERS = 0.1
"""No stage is called a bottleneck unless the input wait exceeds this share of the step."""


class OpTime(Struct, frozen=True):
    type: str
    us: float


class Stage(Struct):
    id: str
    parent: str | None
    name: str
    function: str | None = None
    where: str | None = None
    own_us: float = 0
    calls: float = 0
    ops: list[OpTime] = field(default_factory=list)
    bottleneck: bool = False
    delay_share: float = 0
    """How much of the wait for input is due to this stage."""
    source: str | None = None
    """The recorder's name for it."""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.function})" if self.function else self.name

    @property
    def slowest_call(self) -> str | None:
        """The op, or the function that its line calls, that takes most of its time."""
        return next((op.type for op in self.ops if op.us > self.own_us / 2), None)

    @property
    def runs_python(self) -> bool:
        return self.id.endswith("Generator") or any("PyFunc" in op.type for op in self.ops)


class Pipeline(Struct, frozen=True):
    wait_us: float | None
    step_us: float | None
    stages: list[Stage]
    every_step: bool = False
    """The wait was timed in every step, and the stages' work is from stack samples."""
    note: str = ""
    """Which steps the figures come from."""

    @property
    def slowest(self) -> Stage | None:
        working = (stage for stage in self.stages if stage.own_us)
        return max(working, key=lambda stage: (stage.delay_share, stage.own_us), default=None)
