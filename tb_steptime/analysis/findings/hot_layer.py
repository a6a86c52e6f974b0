"""The layers and op types that dominate. No time is lost to this, so it is never a fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...model import units
from ...model.rows import within
from ...store.run import Run
from .. import layers
from .finding import Finding, Focus

ID = "hot-layer"
_DOMINATES = 0.1


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    rows = [row for row in layers.table(run).rows if row.kind in ("layer", "compute")]
    total = sum(row.op_us for row in rows)
    if not total:
        return
    types = [
        row for row in layers.table(run, grouping="type").rows if row.kind in ("layer", "compute")
    ]
    shares = {
        top: sum(row.op_us for row in rows if within(row.name, top)) / total
        for top in layers.top_layers(run)
    }

    def listed(items: dict[str, float]) -> str:
        return ", ".join(
            f"{name} {units.percent(share)}" for name, share in list(items.items())[:3]
        )

    by_type = {row.name: row.op_us / total for row in types}
    layer = next((name for name, share in shares.items() if share >= _DOMINATES), None)
    subject, share = next(iter((shares if layer else by_type).items()))
    opening = "" if layer else "No layer stands out; the op type " if shares else "The op type "
    yield Finding(
        id=ID,
        subject=subject,
        summary=f"{opening}`{subject}` takes {units.percent(share)} of the compute.",
        cost_s=0,
        severity="info",
        evidence=f"Of {units.duration(total / 1e6)} of op time in a traced step: "
        + (f"by layer, {listed(shares)}; " if shares else "")
        + f"by op type, {listed(by_type)}.",
        fix="Nothing is wrong. To make steps quicker, start here: make it smaller, or lower its "
        "precision.",
        focus=Focus("layers", layer=layer),
    )
