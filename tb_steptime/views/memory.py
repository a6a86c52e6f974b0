"""What holds the memory: at a step's peak, or as it ran out."""

from __future__ import annotations

from msgspec import Struct, field

from ..analysis.peak import Curve, Holder, peak_of
from ..analysis.selection import WHOLE, Stretch, sample
from ..diagnosis import exhaustion
from ..diagnosis.exhaustion import Cure
from ..model.records import Sample
from ..store.run import Run

_MOST_LAYERS = 200
_BASES = {
    "allocator": "The total is the allocator's own.",
    "counted": "The total is of the tensors that were seen, as this allocator gives no total.",
    "planned": (
        "This is XLA's plan for one device. It tells neither layers nor the peak's moment: "
        "`other` is the arguments and results, with the parameters and the optimizer's state, and "
        "`temporary` includes activations and gradients."
    ),
}


class Memory(Struct, frozen=True, kw_only=True):
    peak_bytes: int | None = None
    basis: str | None = None
    step: int | None = None
    phase: str | None = None
    layer: str | None = None
    """With `phase`, where the peak falls."""
    kinds: dict[str, int] | None = None
    layers: list[Holder] = field(default_factory=list)
    note: str = ""
    needed_bytes: int | None = None
    room_bytes: int | None = None
    """If memory ran out: the predicted peak of the whole step, and what tensors could have."""
    cures: list[Cure] = field(default_factory=list)
    host_bytes: int | None = None
    workers_bytes: int | None = None
    device_bytes: int | None = None
    """The most over the run: resident in the process, in its children, and on an accelerator."""
    curve: Curve | None = None


def memory(run: Run, stretch: Stretch = WHOLE) -> Memory:
    chosen, samples = sample(run, stretch), run.records(Sample)
    failed = exhaustion.failure(run) if stretch == WHOLE else None
    peak = failed.peak if failed else peak_of(run, chosen)
    host, workers, device = (
        max((getattr(one, name) or 0 for one in samples), default=0) or None
        for name in ("rss_bytes", "workers_bytes", "device_peak_bytes")
    )
    if peak is None:
        return Memory(host_bytes=host, workers_bytes=workers, device_bytes=device)
    note = "What tensors still held when the error was raised."
    if not failed:
        step = "" if peak.step is None else f", step {peak.step:,}"
        note = f"The highest of the traced steps{step}." if len(chosen.windows) > 1 else chosen.note
        note += f" {_BASES[peak.basis]}"
        note += " Only a part of the step was traced." * bool(chosen.windows["cut"].count())
        if peak.basis != "planned" and not peak.kinds["parameters"]:
            lacking = "are in `other`" if peak.basis == "allocator" else "are left out"
            note += f" Weights and all else from before the step {lacking}."
    return Memory(
        peak_bytes=peak.bytes,
        basis=peak.basis,
        step=peak.step,
        phase=peak.phase,
        layer=peak.layer,
        kinds=peak.kinds,
        layers=peak.layers[:_MOST_LAYERS],
        note=note,
        needed_bytes=failed and failed.rehearsal.bytes,
        room_bytes=failed and failed.record.room_bytes,
        cures=exhaustion.cures(failed) if failed else [],
        host_bytes=host,
        workers_bytes=workers,
        device_bytes=device,
        curve=peak.curve,
    )
