"""Two runs side by side: the time for the same work, and what explains the difference."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from ..analysis import layers
from ..analysis.fits import logged_epochs
from ..analysis.selection import main_model, main_windows, sample, without_cut_traces
from ..analysis.sizes import StepSize, step_size
from ..analysis.steps import paced, stats, steady
from ..diagnosis.verdict import objection
from ..ledger.budget import LABELS, Basis, Share, budget, label_of
from ..model import records, units
from ..model.rows import is_layer, is_shared, sharers_of, within
from ..store.run import Run
from .noise import Values, interval, noise
from .settings import Difference, differences
from .work import Work, lines_of, work

Verdict = Literal["slower", "faster", "same", "unknown", "added", "removed", "fused"]
_EXPLAINS = 0.3  # the share of the difference that a cause must explain to be named
_MUCH_FUSED = 0.05  # of a layer's own time
_MOST_LINES, _MOST_NAMED = 20, 6
_OF_EPOCHS = (
    "A log has only the times of epochs, which include validation and are taken to be the same "
    "work in both runs. The first is left out."
)


class Change(Struct, frozen=True):
    name: str
    base: float | None
    new: float | None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: Verdict = "unknown"
    approximate: bool = False
    """One of the figures is extrapolated, estimated, bounded or partly inferred."""

    @property
    def difference(self) -> float:
        return (self.new or 0) - (self.base or 0)


class BudgetChange(Struct, frozen=True):
    id: str
    label: str
    base_s: float
    new_s: float
    base_basis: Basis
    new_basis: Basis


class Comparison(Struct, frozen=True):
    base: str
    new: str
    summary: str
    step: Change
    budget: list[BudgetChange]
    work: Change
    """Seconds of training per `unit`, including the time between steps."""
    unit: str
    parts: list[Change]
    """The parts of `work`, in the same unit. `lines` uses that unit too."""
    lines: list[Change]
    layer_totals: list[Change]
    """Op time in microseconds per traced step. A layer includes its sublayers."""
    start_to_start: bool = False
    """Whether `step` is timed from one step's start to the next's, not to its own end."""
    objections: tuple[str, ...] = ()
    """Why no gate may pass, such as a crash of either run. `summary` begins with them."""
    throughput: list[Change] = field(default_factory=list)
    """Examples and tokens a second, over the same time as `work`."""
    changed: list[Difference] = field(default_factory=list)
    """The versions, hardware and settings that differ."""
    pays_after_steps: int | None = None
    """If the faster run compiles for longer: the steps after which that has paid."""


def compare(base: Run, new: Run) -> Comparison:
    between = all(paced(run)["period"].count() for run in (base, new))
    times = _step_times(base, between), _step_times(new, between)
    step = _change("step", *times)
    sizes = [step_size(run, run.main_steps, main_windows(run)) for run in (base, new)]
    unit, scales = _unit(base, new, *sizes)
    works = [
        work(run) if between else _steps_alone(one)
        for run, one in zip((base, new), times, strict=True)
    ]
    whole = Change(unit, None, None)
    parts: list[Change] = []
    lines: list[Change] = []
    rates: list[Change] = []
    if works[0] and works[1]:
        before = works[0].seconds / works[0].steps * scales[0]
        after = works[1].seconds / works[1].steps * scales[1]
        scaled = times[0] * scales[0], times[1] * scales[1]
        is_estimated = any(stats(run).basis == "estimated" for run in (base, new))
        whole = _judged(unit, before, after, *scaled, of_means=True)
        whole = replace(whole, approximate=is_estimated)
        parts, lines = _breakdown((base, works[0]), (new, works[1]), scales)
        rates = list(_rates(sizes[0], sizes[1], before / scales[0], after / scales[1]))
    totals = _layers(base, new)
    summary = _summary(base.name, new.name, whole, _included(between))
    summary += _explanation(whole, parts, lines, totals, scales, _lumped(base, new))
    if not (works[0] and works[1]) and (by_epoch := _by_epoch(base, new)):
        whole, unit = by_epoch, by_epoch.name
        summary = _summary(base.name, new.name, whole, _OF_EPOCHS)
    if base.kind and new.kind and base.kind != new.kind:
        step, whole = (Change(one.name, one.base, one.new) for one in (step, whole))
        summary = (
            f"The runs cannot be compared: one has {base.kind} steps, the other {new.kind} steps."
        )
    for run in (base, new):
        if choice := main_model(run)[1]:
            summary += (
                f" {run.name}, for the median step and the layers: "
                f"{choice[0].lower()}{choice[1:].strip()}"
            )
    paid, sentence = _payback(base, new, whole, scales)
    summary += sentence
    changed = differences(base, new)
    if changed:
        named = [f"{one.name} ({one.base} → {one.new})" for one in changed[:_MOST_NAMED]]
        more = f", and {len(changed) - len(named)} more" * (len(changed) > len(named))
        summary += f" The runs also differ in {', '.join(named)}{more}."
    objections = tuple(f"`{run.name}`: {text}" for run in (new, base) if (text := objection(run)))
    return Comparison(
        base.name,
        new.name,
        " ".join([*objections, summary]),
        step,
        _budgets(base, new),
        whole,
        unit,
        parts,
        lines,
        totals,
        between,
        objections,
        rates,
        changed,
        paid,
    )


def _by_epoch(base: Run, new: Run) -> Change | None:
    """The first epoch compiles the model, so it counts in neither run."""

    def times(run: Run) -> Values:
        logged = [one.end - one.start for one in logged_epochs(run) if one.number > 1]
        recorded = [one.duration_ns / 1e9 for one in run.records(records.Epoch) if one.number]
        return np.array(logged or recorded)

    change = _change("epoch", times(base), times(new), mean=True)
    return None if change.change is None else replace(change, approximate=True)


def _lumped(base: Run, new: Run) -> str | None:
    """If a log times a step together with all that comes before the next: its name for that."""
    lumping = (run for run in (base, new) if any(one.whole for one in run.main_processes))
    return next((label_of(run, "compute") for run in lumping), None)


def _alike(base: Run, new: Run, parts: list[Share]) -> dict[str, Share]:
    """By id. What one log cannot tell apart is one part in both."""
    lumped, found = _lumped(base, new), dict[str, Share]()
    for part in parts:
        if lumped and part.id in ("compute", "python"):
            other = found.get("compute", replace(part, seconds=0))
            part = Share("compute", lumped, other.seconds + part.seconds, other.basis)
        found[part.id] = part
    return found


def _unit(base: Run, new: Run, one: StepSize, other: StepSize) -> tuple[str, list[float]]:
    """The unit of work, and how many steps of each run it is.

    It is a token only if sequences have a fixed length and no padding, since padding is no work.
    """
    if not (one.examples and other.examples):
        return "step", [1, 1]
    is_padded = any(p.used < p.length for run in (base, new) for p in run.records(records.Padding))
    is_full = not (is_padded or one.lengths_vary or other.lengths_vary)
    lengths = (one.tokens or 0) / one.examples, (other.tokens or 0) / other.examples
    if one.tokens and other.tokens and is_full and not math.isclose(*lengths):
        return "token", [1 / one.tokens, 1 / other.tokens]
    if one.batch != other.batch:
        return "example", [1 / one.examples, 1 / other.examples]
    return "step", [1, 1]


def _payback(base: Run, new: Run, whole: Change, scales: list[float]) -> tuple[int | None, str]:
    """`scales` are the steps in a unit of work."""
    before, after = (
        sum(one.duration_ns for one in run.records(records.Compile)) / 1e9 for run in (base, new)
    )
    if not (base.recorded and new.recorded) or abs(after - before) < max(min(before, after), 1):
        return None, ""
    compiled, scale, verdict = (
        (new, scales[1], "faster") if after > before else (base, scales[0], "slower")
    )
    cost = f" `{compiled.name}` spent {units.duration(abs(after - before))} more on compiling"
    if whole.verdict != verdict:
        return None, f"{cost}, and is not shown to gain by it."
    steps = math.ceil(abs(after - before) / abs(whole.difference) * scale)
    return steps, f"{cost}, which has paid after about {units.counted(steps, 'step')}."


def _rates(one: StepSize, other: StepSize, before: float, after: float) -> Iterator[Change]:
    """The throughput, given each run's seconds per step."""
    for name in ("examples", "tokens"):
        first, second = getattr(one, name), getattr(other, name)
        if first and second and before and after:
            rates = first / before, second / after
            yield Change(f"{name}/s", *rates, rates[1] / rates[0] - 1)


def _budgets(base: Run, new: Run) -> list[BudgetChange]:
    before, after = (_alike(base, new, budget(run).parts) for run in (base, new))
    nothing = Share("", "", 0, "measured")
    pairs = ((part, before.get(part, nothing), after.get(part, nothing)) for part in LABELS)
    return [
        BudgetChange(part, _label(base, new, part), a.seconds, b.seconds, a.basis, b.basis)
        for part, a, b in pairs
        if a.seconds or b.seconds
    ]


def _label(base: Run, new: Run, part: str) -> str:
    labels = {label_of(run, part) for run in (base, new)}
    return (part == "compute" and _lumped(base, new)) or (
        labels.pop() if len(labels) == 1 else LABELS[part]
    )


def _steps_alone(times: Values) -> Work | None:
    return Work(len(times), float(times.sum()), []) if len(times) else None


def _breakdown(
    base: tuple[Run, Work], new: tuple[Run, Work], scales: list[float]
) -> tuple[list[Change], list[Change]]:
    parts: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    lines: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    names, rough = {}, set()
    sampled = lines_of(*base), lines_of(*new)
    for side, ((_, one), scale) in enumerate(zip((base, new), scales, strict=True)):
        for part in _alike(base[0], new[0], one.parts).values():
            label = _label(base[0], new[0], part.id)
            parts[label][side] = part.seconds * scale
            rough |= {label} if part.basis != "measured" else set()
        for key, (names[key], seconds) in sampled[side].items():
            lines[key][side] = seconds * scale
    by_part = [Change(label, a, b, approximate=label in rough) for label, (a, b) in parts.items()]
    by_line = [Change(names[key], a, b, approximate=True) for key, (a, b) in lines.items()]
    return _ranked(by_part), _ranked(by_line)[:_MOST_LINES] if all(sampled) else []


def _ranked(changes: list[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: -abs(change.difference))


def _step_times(run: Run, between: bool) -> Values:
    """Returns the step times.

    With `between`, they include the time between steps, because a slow callback is a slowdown too.
    """
    model, _ = main_model(run)
    steps = steady(paced(run) if model is None else paced(run).filter(model=model))
    seconds = pl.col("period" if between else "duration") / pl.col("count") / 1e9
    return steps.select(seconds).to_series().drop_nulls().to_numpy()


def _layers(base: Run, new: Run) -> list[Change]:
    base, new = without_cut_traces(base), without_cut_traces(new)
    before, after = (_layer_times(run) for run in (base, new))
    if not (before and after):
        return []
    inferred = [
        row.name for run in (base, new) for row in layers.table(run).rows if row.inferred_us
    ]
    names = before.keys() | after.keys()
    shared = {name for name in names if is_shared(name) and (name in before) != (name in after)}
    times = before | after
    elsewhere: dict[str, float] = defaultdict(float)  # by layer: its kernels in a layer around it
    for row in shared:
        parts = {name for layer in sharers_of(row) for name in names if within(layer, name)}
        for name in (name for name in parts if not within(row, name)):
            elsewhere[name] += float(times[row].mean())
    changes, none = [], np.zeros(0)
    for name in sorted(names - shared):
        change = _change(name, before.get(name, none), after.get(name, none), mean=True)
        if name not in before or name not in after:
            verdict: Verdict = "added" if name in after else "removed"
            change = Change(name, change.base, change.new, verdict=verdict)
        if elsewhere[name] > _MUCH_FUSED * min(change.base or 0, change.new or 0):
            change = Change(name, change.base, change.new, verdict="fused")
        changes.append(
            replace(
                change,
                approximate=bool(elsewhere[name]) or any(within(row, name) for row in inferred),
            )
        )
    return _ranked(changes)


def _layer_times(run: Run) -> dict[str, Values]:
    windows, counts = sample(run).windows["window", "count"]
    sums = layers.by_step(run, sample(run).totals(run))
    position = {window: index for index, window in enumerate(windows)}
    times: dict[str, Values] = {}
    for layer, window, ns in sums.select("layer", "window", "op").iter_rows():
        while layer:
            times.setdefault(layer, np.zeros(len(windows)))[position[window]] += (
                ns / 1000 / counts[position[window]]
            )
            layer = layer.rpartition("/")[0] if is_layer(layer) else ""
    return times


def _change(name: str, base: Values, new: Values, mean: bool = False) -> Change:
    """Compares the medians, or with `mean` the means, which the layer table shows."""
    centre = np.mean if mean else np.median
    before, after = (float(centre(values)) if len(values) else None for values in (base, new))
    return _judged(name, before, after, base, new, mean)


def _judged(
    name: str, before: float | None, after: float | None, base: Values, new: Values, of_means: bool
) -> Change:
    if not before or after is None:
        return Change(name, before, after)
    if min(len(base), len(new)) < 2:
        return Change(name, before, after, after / before - 1)
    low, high = interval(before, after, noise(base), noise(new), of_means)
    verdict: Verdict = "slower" if low > 0 else "faster" if high < 0 else "same"
    return Change(name, before, after, after / before - 1, low, high, verdict)


def _included(between: bool) -> str:
    if between:
        return "Stalls, saves and other time between steps are included."
    return "Time between steps is left out, because one of the logs lacks it."


def _summary(base: str, new: str, whole: Change, included: str) -> str:
    if whole.base is None or whole.new is None or whole.change is None:
        return "The runs cannot be compared: one has no step times."
    base, new = f"`{base}`", f"`{new}`"
    figures = (
        f"{new} takes {'≈ ' * whole.approximate}{units.duration(whole.new)} per {whole.name} and "
        f"{base} takes {units.duration(whole.base)}"
    )
    if whole.low is None or whole.high is None:
        timed = "epochs" if whole.name == "epoch" else "steps"
        return (
            f"{figures} ({whole.change:+.1%}), but there are too few {timed} to tell a change from "
            f"noise. {included}"
        )
    figures += (
        f" ({whole.change:+.1%}; confidence interval {whole.low:+.0%} to {whole.high:+.0%}). "
        + included
    )
    if whole.verdict == "same":
        return f"The difference is within the noise: {figures}"
    slower, other = (new, base) if whole.verdict == "slower" else (base, new)
    ratio = max(whole.new, whole.base) / max(min(whole.new, whole.base), 1e-12)
    by = f"takes {ratio:.1f} times as long as" if ratio >= 2 else f"is {ratio - 1:.0%} slower than"
    return f"{slower} {by} {other} for the same work: {figures}"


def _explanation(
    whole: Change,
    parts: list[Change],
    lines: list[Change],
    totals: list[Change],
    scales: list[float],
    lumped: str | None,
) -> str:
    if whole.verdict not in ("slower", "faster") or not whole.difference:
        return ""

    def explaining(changes: list[Change]) -> list[Change]:
        return [one for one in changes if one.difference / whole.difference >= _EXPLAINS]

    def amount(one: Change) -> str:
        return (
            f"{'≈ ' * one.approximate}{'+' * (one.difference > 0)}{units.duration(one.difference)}"
        )

    part = next(iter(explaining(parts)), None)
    is_lumped = part is not None and part.name == lumped
    part = None if is_lumped else part
    text = f" The largest part of the difference is “{part.name}” ({amount(part)})." if part else ""
    if part is None or part.name == LABELS["compute"]:
        before, after = scales
        scaled = [
            replace(one, base=(one.base or 0) * before / 1e6, new=(one.new or 0) * after / 1e6)
            for one in totals
            if one.verdict not in ("same", "fused")
        ]
        if candidates := explaining(scaled):  # the innermost layer that explains most of it
            most = max(abs(one.difference) for one in candidates)
            large = (one for one in candidates if abs(one.difference) >= most / 2)
            top = max(large, key=lambda one: one.name.count("/"))
            return f"{text} The layer that changed most is `{top.name}` ({amount(top)} of op time)."
    if is_lumped:
        return (
            f" {'No layer explains the difference' if totals else 'The cause is not known'}: a "
            "plain log times a step together with the Python before the next. `tb-steptime record` "
            "tells them apart."
        )
    for line in explaining(lines)[:1]:
        text += f" The line that changed most is {line.name}, by {amount(line)}."
    return text
