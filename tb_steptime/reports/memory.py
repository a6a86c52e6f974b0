"""The report's sections on memory."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.memory import KINDS
from ..model.units import percent, size
from ..store.run import Run
from ..views.memory import memory
from .blocks import Block, Heading, Table

_LAYERS = 10


def about_cures(run: Run) -> Iterator[Block]:
    for number, cure in enumerate(memory(run).cures, start=1):
        yield from ["The cures, by the bytes that each saves:"] * (number == 1)
        fits = "" if cure.fits else ", which is not enough by itself"
        yield f"{number}. {cure.advice} Predicted peak: {size(cure.peak_bytes)}{fits}."


def about_memory(run: Run) -> Iterator[Block]:
    found, said = memory(run), []
    if found.peak_bytes:
        place = f", in the {found.phase} phase" if found.phase else ""
        place += f" of `{found.layer}`" if found.phase and found.layer else ""
        said.append(f"The peak is {size(found.peak_bytes)}{place}. {found.note}")
    if found.host_bytes:
        workers = f", and its workers {size(found.workers_bytes)}" if found.workers_bytes else ""
        said.append(f"The process had up to {size(found.host_bytes)} resident{workers}.")
    if found.device_bytes:
        said.append(f"Tensors took at most {size(found.device_bytes)} of the device's memory.")
    if said:
        yield from (Heading("Memory"), " ".join(said))
    if found.peak_bytes and found.kinds:
        kinds, total = [kind for kind in KINDS if found.kinds[kind]], found.peak_bytes

        def row(name: str, sizes: dict[str, int]) -> list[str]:
            cells = (size(sizes[kind]) if sizes[kind] else "–" for kind in kinds)
            return [name, size(sum(sizes.values())), percent(sum(sizes.values()) / total), *cells]

        rows = [
            row("all", found.kinds),
            *(row(f"  {one.name}", one.kinds) for one in found.layers[:_LAYERS]),
        ]
        yield Table(["at the peak", "held", "share", *kinds], rows, range(1, len(kinds) + 3))
