"""Heavy: a layer or an op takes far longer than its work needs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from polars import col

from ..analysis import layers
from ..analysis.layer_series import top_layers
from ..analysis.loaders import slowest_loader
from ..analysis.selection import LENGTH, sample
from ..analysis.slow_ops import slow_ops
from ..analysis.stacks import culprit, while_fetching
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies import numerics
from ..frameworks.torch.remedies import tensors
from ..ledger.samples import line_texts
from ..model import records, units
from ..model.rows import within
from ..remedies.facts import options
from ..remedies.fix import Fix
from ..store.run import Run
from .bars import WORTH_TELLING_S
from .claims import Books, Claim
from .finding import Cause, Focus
from .repeat import grouped
from .sites import COMPUTE

_LARGE = 1_000_000  # parameters
_REPEATED = 0.3
_COMPUTES = ("layer", "compute")
_DOMINATES = 0.1
_STANDS_OUT = 1.25  # times the next layer
_SLOWER = 3  # times fewer FLOP/s than the rest of the model reaches
_SLOW_ANYWHERE = 2e9  # FLOP/s; a single CPU core reaches many times that on large products
_START_HERE = "To make steps quicker, start here."


def in_ops(claim: Claim, wall_us: float) -> Claim:
    """Adds wall time of a traced step, extrapolated to all the steps of its model.

    An earlier cause in the steps may have slowed these ops too, so its share is left out.
    """
    run, chosen = claim.run, sample(claim.run)
    if chosen.kind != run.kind or not chosen.steps or wall_us <= 0:
        return claim
    steps = run.main_steps.filter(model=chosen.windows["model"][0], warmup=False)
    share = wall_us * 1000 * chosen.steps / max(chosen.windows.select(LENGTH.sum()).item(), 1)
    seconds, left = share * float(steps["duration"].sum()) / 1e9, claim.left(COMPUTE)
    found = claim.take(COMPUTE, most=seconds * left)
    return found._replace(wanted=max(found.wanted, seconds))


def ops(run: Run, books: Books) -> Iterator[Cause]:
    """Any op, whatever the reason. Its backward op counts for the same line."""
    for some in grouped(slow_ops(run), lambda op: op.where or op.layer).values():
        top = some[0]
        claim = in_ops(books.nothing, sum(op.wall_us - op.needed_us for op in some))
        text = line_texts(run).get(top.where or "")
        yield Cause(
            subject=top.type,
            summary=f"`{top.type}` in `{top.layer}` is slow for its work, which costs "
            f"about {claim}.",
            evidence=" ".join(op.evidence for op in some[:2])
            + f" The line is `{text}`." * bool(text),
            claim=claim,
            where=top.where,
            focus=Focus("layers", layer=top.layer),
        )


def padding(run: Run, books: Books) -> Iterator[Cause]:
    """Batches are padded far beyond their longest sequence."""
    batches = [one for one in run.records(records.Padding) if one.length]
    if not batches or options(run, "torch.compile"):  # a compiled model wants one shape
        return
    length, used = (sum(one.length for one in batches), sum(one.used for one in batches))
    rows = [row for row in layers.table(run).rows if row.kind == "layer" and row.op_us]
    passes = sum(row.wall_us * (row.forward_us + row.backward_us) / row.op_us for row in rows)
    claim = in_ops(books.nothing, passes * (1 - used / length))
    loader, count = slowest_loader(run), len(batches)
    yield Cause(
        subject="padding",
        summary=f"Batches are padded to {length / count:,.0f} positions, though their longest "
        f"sequence has {used / count:,.0f}. That costs about {claim}.",
        claim=claim,
        where=loader.where if loader else batches[0].where,
        evidence=f"The lengths are means over {units.counted(count, 'traced step')}. The cost is "
        "an estimate that assumes forward and backward time is proportional to the length.",
        focus=Focus("layers"),
        fix=tensors.FOR_PADDING,
    )


def slow_dtype(run: Run, books: Books) -> Iterator[Cause]:
    """The model computes in half precision on a CPU that is slower at it."""
    for probe in run.records(records.DtypeProbe)[:1]:
        slower = {op: ns / max(probe.float32_ns.get(op, ns), 1) for op, ns in probe.ns.items()}
        halved = [row.name for row in layers.table(run).rows if row.dtype == probe.dtype]
        ops = [op for name in halved for op in layers.table(run, inside=name).rows]
        lost = sum(op.wall_us * (1 - 1 / _slowdown(op.type or "", slower)) for op in ops)
        claim = in_ops(books.nothing, lost)
        if not halved or not slower:
            return
        worst = max(slower, key=slower.__getitem__)
        yield Cause(
            subject=probe.dtype,
            summary=f"The model computes in {probe.dtype} on a CPU, which costs "
            + (f"about {claim}." if claim.seconds >= WORTH_TELLING_S else "almost no time."),
            claim=claim,
            evidence=f"The recorder timed a few ops in both dtypes: on this CPU, {worst} takes "
            f"{slower[worst]:.1f} times as long as in float32. The cost is estimated from those "
            f"ratios and the traced steps of {units.counted(len(halved), 'layer')}.",
            focus=Focus("layers"),
            fix=numerics.for_slow_dtype(run),
        )


def _slowdown(op_type: str, measured: dict[str, float]) -> float:
    if op_type == "Cast":
        return math.inf
    like = max((op for op in measured if op in op_type), key=len, default=None)
    return max(measured[like], 1e-3) if like else 1


def dense_update(run: Run, books: Books) -> Iterator[Cause]:
    """The optimizer updates every row of a large embedding, though a batch touches few."""
    rows = [row for row in layers.table(run).rows[:3] if _is_dense(run, row)]
    if not rows:
        return
    claim = in_ops(books.nothing, sum(row.wall_us * row.optimizer_us / row.op_us for row in rows))
    whole, names = layers.total("", rows), " and ".join(f"`{row.name}`" for row in rows)
    update = books.take(col.activity == "updating").top()
    yield Cause(
        subject=rows[0].name,
        summary=f"The optimizer updates all {whole.parameters:,} parameters of {names} in every "
        f"step, which takes {claim}.",
        claim=claim,
        where=update and update.where,
        evidence=f"In a traced step the update takes {units.duration(whole.optimizer_us / 1e6)} of "
        f"op time, and looking up the batch's rows takes {units.duration(whole.forward_us / 1e6)}. "
        "The cost is extrapolated from the traced steps.",
        focus=Focus("layers", layer=rows[0].name),
        fix=fixes.of(run).for_dense_update(run, rows[0].name),
    )


def _is_dense(run: Run, row: layers.Row) -> bool:
    # The backward pass may be large too: each lookup makes a gradient the size of the table.
    is_costly = row.optimizer_us > max(2 * row.forward_us, row.op_us / 3)
    if (row.parameters or 0) < _LARGE or not is_costly or row.flops:
        return False
    ops = layers.table(run, inside=row.name).rows
    is_embedding = row.type in ("Embedding", "EmbeddingBag", "Embed")
    return is_embedding or any("Gather" in (op.type or "") and op.forward_us for op in ops)


def python_op(run: Run, books: Books) -> Iterator[Cause]:
    """An op of the step calls back into Python."""
    rows = layers.table(run, grouping="type").rows
    wall = sum(row.wall_us for row in rows if "PyFunc" in row.name and row.kind != "input")
    claim = in_ops(books.nothing, wall)
    if not claim.seconds:
        return
    python = culprit(while_fetching(run))
    subject = python.function if python else "py_function"
    yield Cause(
        subject=subject,
        summary=f"The step calls back into Python, and `{subject}` takes {claim}.",
        claim=claim,
        where=python.where if python else None,
        evidence=f"A traced step spends {units.duration(wall / 1e6)} in `py_function` or "
        "`numpy_function`. The cost is extrapolated from that.",
        fix=Fix(
            f"Write `{subject}` with TensorFlow ops. If it only computes a metric, do that once "
            "per epoch, in a callback."
        ),
        focus=Focus("layers"),
    )


def repeated_work(run: Run, books: Books) -> Iterator[Cause]:
    """Frozen or augmentation layers run in every epoch. It may be intended, so is no fault."""
    table, epochs = layers.table(run), len(run.records(records.Epoch))
    rows = [row for row in table.rows if row.kind == "layer" and row.forward_us]
    if epochs < 2 or table.kind != "train" or not any(row.backward_us for row in rows):
        return
    idle = [row for row in rows if not row.backward_us and not row.optimizer_us]
    random = [
        row for row in idle if (row.type or "").startswith(("Rand", "AugMix", "CutMix", "MixUp"))
    ]
    frozen = [row for row in idle if row not in random]
    for subject, chosen in (("augmentation layers", random), ("frozen layers", frozen)):
        wall = sum(row.wall_us for row in chosen)
        if wall < _REPEATED * table.step_us or (
            chosen is frozen and not any(row.parameters for row in frozen)
        ):
            continue
        seconds = in_ops(books.nothing, wall).wanted
        yield Cause(
            subject=subject,
            summary=f"The {subject} take {units.percent(wall / table.step_us)} of a step, in every "
            "epoch.",
            evidence=f"{units.counted(len(chosen), 'layer')} without a backward pass, such as "
            f"`{chosen[0].name}`, take about {units.duration(seconds)} of the run, extrapolated "
            "from the traced steps.",
            fix=Fix(
                "If their input is the same in every epoch, compute their output once and train "
                "the other layers on that."
                if chosen is frozen and not random
                else ""
            ),
            focus=Focus("layers", layer=chosen[0].name),
        )


def hot_layer(run: Run, books: Books) -> Iterator[Cause]:
    """The layers and op types that dominate. This is not lost time, so it is never a fault."""
    rows = [row for row in layers.table(run).rows if row.kind in _COMPUTES]
    total = sum(row.op_us for row in rows)
    if not total or books.nothing.left(COMPUTE) < 0.5:  # most of the steps' time has a cause
        return
    types = layers.table(run, grouping="type").rows
    shares = {name: us / total for name, us in _heaviest_siblings(run, rows).items()}

    def listed(items: dict[str, float]) -> str:
        return ", ".join(
            f"{name} {units.percent(share)}" for name, share in list(items.items())[:3]
        )

    by_type = {row.name: row.op_us / total for row in types if row.kind in _COMPUTES}
    first, second = [*shares.values(), 0, 0][:2]
    layer = next(iter(shares)) if first >= max(_DOMINATES, _STANDS_OUT * second) else None
    subject, share = next(iter((shares if layer else by_type).items()))
    opening = "" if layer else "No layer stands out; the op type " if shares else "The op type "
    verdict, why, fix = _why(rows, layer) if layer else ("", "", _START_HERE)
    yield Cause(
        subject=subject,
        summary=f"{opening}`{subject}` takes {units.percent(share)} of the compute.{verdict}",
        evidence=f"Of {units.duration(total / 1e6)} of op time in a traced step: "
        + (f"by layer, {listed(shares)}; " if shares else "")
        + f"by op type, {listed(by_type)}.{why}",
        fix=Fix(fix),
        focus=Focus("layers", layer=layer),
    )


def _heaviest_siblings(run: Run, rows: list[layers.Row]) -> dict[str, float]:
    """Descends into the heaviest layer until it is one in the chart or has no dominant sublayer."""
    tops, parent = top_layers(run), ""
    whole = sum(row.op_us for row in rows)
    found: dict[str, float] = {}
    rival = 0.0  # the heaviest layer that was passed over on the way down
    while any(top.startswith(parent) for top in tops):
        times: dict[str, float] = defaultdict(float)
        for row in rows:
            if row.kind == "layer" and row.op_us and row.name.startswith(parent):
                times[parent + row.name[len(parent) :].partition("/")[0]] += row.op_us
        is_model = len(found) <= 1
        least = max(rival, 0 if is_model else _DOMINATES * whole)
        if not times or max(times.values()) < least:
            break
        found = dict(sorted(times.items(), key=lambda item: -item[1]))
        parent = next(iter(found)) + "/"
        rival = max([rival, *list(found.values())[1:]])
    return found


def _why(rows: list[layers.Row], path: str) -> tuple[str, str, str]:
    """Whether a layer is large, or slow for its size: a verdict, its evidence and what to try."""
    layer = layers.total(path, [row for row in rows if within(row.name, path)])
    if layer.optimizer_us > layer.op_us / 2 and layer.parameters:
        updating = units.percent(layer.optimizer_us / layer.op_us)
        why = f" Updating its {layer.parameters:,} parameters takes {updating} of its time."
        return " Most of that is the optimizer's update.", why, _START_HERE
    if layer.flops is None:
        return "", "", _START_HERE
    slow = " It is slow for its size."
    look = "Fewer parameters may not help. Open the layer to see which of its ops take the time."
    if not layer.flops_per_s:
        return slow, " It has no matrix product or convolution: its time goes to other ops.", look
    counted = [row for row in rows if row.flops and row.flops_per_s]
    others = [row for row in counted if not within(row.name, path)]
    share = layer.flops / sum(row.flops or 0 for row in counted)
    why = (
        f" Its forward pass is {units.flops(layer.flops)}, {units.percent(share)} of the model's, "
        f"at {units.flops(layer.flops_per_s)}/s"
    )
    best = max(others, key=lambda row: row.flops_per_s or 0, default=None)
    if best and (best.flops_per_s or 0) > _SLOWER * layer.flops_per_s and share < 2 / 3:
        return slow, f"{why}; `{best.name}` reaches {units.flops(best.flops_per_s or 0)}/s.", look
    if layer.flops_per_s < _SLOW_ANYWHERE:
        return slow, f"{why}, which is low for any processor.", look
    return (
        " It is slow because it is large.",
        f"{why}.",
        "To make steps quicker, make this layer or its input smaller.",
    )
