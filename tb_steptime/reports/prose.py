"""The full report for people, as blocks."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from ..analysis.pipeline import pipeline
from ..analysis.saves import SaveRow
from ..analysis.steps import StepStats
from ..ledger.budget import Share
from ..model.units import counted, duration, percent, size
from ..store.run import Run
from ..views.overview import Overview, overview
from .blocks import MOST_ROWS, Block, Code, Heading, Table, left_out, micros
from .calls import about_calls
from .diagnosis import about_checks, about_code, about_findings
from .layer_tables import about_layers
from .memory import about_memory
from .ranks import about_ranks


def report(run: Run) -> list[Block]:
    whole = overview(run)
    blocks: list[Block] = [title(run), Heading("Findings")]
    for section in (
        about_findings(run),
        about_checks(run),
        _budget(whole),
        about_ranks(run),
        about_code(run),
        about_calls(run),
        _steps(whole),
        about_epochs(run),
        filter(None, [whole.speed.note]),
        _fits(whole),
        about_layers(run),
        _graph_breaks(whole),
        about_memory(run),
        about_pipeline(run),
        about_saves(run),
    ):
        blocks += section
    if whole.hints:
        blocks += [Heading("Not in these logs"), *(hint.text for hint in whole.hints)]
        blocks += map(Code, dict.fromkeys(hint.code for hint in whole.hints if hint.code))
    return blocks


def title(run: Run) -> Heading:
    scope = f", only {run.scope}" if run.scope else ""
    return Heading(f"{run.name}{scope}: {duration(overview(run).duration_s)}", 1)


def budget_table(parts: list[Share], total_s: float) -> Table:
    rows = [[p.label, duration(p.seconds), percent(p.seconds / total_s), p.basis] for p in parts]
    return Table(["", "time", "share", "basis"], rows, range(1, 3))


def _budget(whole: Overview) -> Iterator[Block]:
    if whole.budget.parts:
        yield from (Heading("Time budget"), budget_table(whole.budget.parts, whole.budget.total_s))


def pace(steps: StepStats) -> str:
    if steps.median_s is None or steps.p95_s is None:
        return steps.source
    waiting = f" With its wait for input, the median is {duration(steps.with_input_s or 0)}."
    return (
        f"{counted(steps.count, f'{steps.kind} step')}, {steps.traced:,} traced: median "
        f"{duration(steps.median_s)}, 95th percentile {duration(steps.p95_s)}."
        f"{waiting if steps.with_input_s else ''} {steps.source}"
    )


def _steps(whole: Overview) -> Iterator[Block]:
    steps = whole.steps
    yield Heading("Steps")
    if steps.median_s is None:
        yield pace(steps)
        return
    others = ", ".join(
        f"{count:,} {kind}" for kind, count in steps.kinds.items() if kind != steps.kind
    )
    yield (
        pace(steps)
        + (f" Batch size {steps.batch_size:,}" if steps.batch_size else "")
        + (f", {steps.examples_per_s:,.0f} examples a second" if steps.examples_per_s else "")
        + (f", {steps.tokens_per_s:,.0f} tokens a second" if steps.tokens_per_s else "")
        + "." * bool(steps.batch_size)
        + (f" Other steps: {others}." if others else "")
    )
    if steps.next_1000_steps_s:
        rate = steps.steady_examples_per_s
        yield (
            f"1,000 more steps would take about {duration(steps.next_1000_steps_s)}, with "
            "evaluations, saves and all else between steps"
            + (f": {rate:,.0f} examples a second in all." if rate else ".")
        )


def about_epochs(run: Run) -> Iterator[Block]:
    if times := sorted(epoch.end - epoch.start for epoch in overview(run).logged_epochs):
        yield (
            f"{counted(len(times), 'epoch')}: median {duration(median(times))}, from "
            f"{duration(times[0])} to {duration(times[-1])}. Estimated from when Keras wrote each "
            "epoch's summaries, so validation is included."
        )


def _graph_breaks(whole: Overview) -> Iterator[Block]:
    if whole.graph_breaks:
        rows = [[one.where or "", one.reason] for one in whole.graph_breaks[:MOST_ROWS]]
        yield Heading("Graph breaks")
        yield "`torch.compile` ends a graph at each of these lines, and fuses nothing across it."
        yield Table(["line", "reason"], rows, range(0))
        yield from left_out(len(whole.graph_breaks) - len(rows), "graph break")


def _fits(whole: Overview) -> Iterator[Block]:
    def seconds(value: float | None) -> str:
        return duration(value) if value else "–"

    if len(whole.fits) > 1:
        rows = [
            [
                str(fit.number),
                " ".join(filter(None, [fit.where, fit.model])),
                *(f"{count:,}" if count else "–" for count in (fit.epochs, fit.steps)),
                *map(seconds, (fit.median_s, fit.compile_s, fit.evaluation_s, fit.save_s)),
                f"{fit.examples_per_s:,.0f}" if fit.examples_per_s else "–",
            ]
            for fit in whole.fits[:MOST_ROWS]
        ]
        header = ["fit", "where", "epochs", "steps", "median step", "compile", "evaluation"]
        yield from (Heading("Fits"), Table([*header, "saves", "examples/s"], rows, range(2, 9)))
        yield from left_out(len(whole.fits) - len(rows), "later fit")
        yield "`--fit N` reports on one of them, with its own layers."
    for number, restart in enumerate(whole.restarts[:MOST_ROWS], start=1):
        repeated = restart.repeated_steps
        yield (
            f"Restart {number}, after {duration(restart.start)}: down for "
            f"{duration(restart.downtime_s)}, resumed at step {restart.step:,}"
            + (f" from {restart.checkpoint}" if restart.checkpoint else "")
            + (f"; {counted(repeated, 'step')} done twice" if repeated else "")
            + "."
        )
    if len(whole.restarts) > MOST_ROWS:
        yield f"{counted(len(whole.restarts) - MOST_ROWS, 'later restart')} left out."


def about_pipeline(run: Run) -> Iterator[Block]:
    found = pipeline(run)
    if found.stages:
        rows = [
            [
                stage.name,
                micros(stage.own_us),
                " ".join(filter(None, [stage.function, stage.where]))
                + (f", in {stage.slowest_call}" if found.every_step and stage.slowest_call else ""),
                "bottleneck" * stage.bottleneck,
            ]
            for stage in found.stages
        ]
        yield Heading("Input pipeline")
        wait = duration((found.wait_us or 0) / 1e6)
        yield (
            f"A step waits {wait} for input. Times are per step, estimated from stack samples and "
            "summed over the workers."
            if found.every_step
            else f"A traced step waits {wait} for input. Each stage reads from the one below it."
        )
        yield Table(["stage", "own time", "function", ""], rows, range(1, 2))


def took(save: SaveRow) -> str:
    if save.duration_s is None:
        return "–"
    text = "≤ " * (save.basis == "bounded") + duration(save.duration_s)
    if save.background_s is not None:
        text += f", then {duration(save.background_s)} in the background"
    return text


def about_saves(run: Run) -> Iterator[Block]:
    whole = overview(run)
    if not whole.saves:
        return
    by_length = sorted(whole.saves, key=lambda save: -(save.duration_s or 0))
    shown = sorted(by_length[: MOST_ROWS // 2], key=lambda save: save.id)
    rows = [
        [
            save.kind if save.state == "done" else f"{save.kind} ({save.state})",
            "–" if save.step is None else f"{save.step:,}",
            took(save),
            size(save.bytes) if save.bytes else "–",
            save.basis,
            save.where or (save.path or "").rpartition("/")[2],
        ]
        for save in shown
    ]
    yield Heading("Saves")
    yield Table(["", "step", "duration", "size", "basis", "where"], rows, range(1, 4))
    for save in shown:
        if save.error:
            step = "" if save.step is None else f" at step {save.step:,}"
            yield f"The {save.kind}{step} failed: {save.error}"
    yield from left_out(len(whole.saves) - len(rows), "quicker save")
