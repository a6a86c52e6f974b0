"""The report's sections on the findings and on the user's code, and the short summary."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterator

from ..diagnosis import ENDINGS, REMEDIES, findings
from ..diagnosis.remedies import NEEDED
from ..diagnosis.verdict import verdict
from ..ledger.budget import budget
from ..model.units import counted, duration, percent, printable
from ..store.run import Run
from ..views.code import code
from .blocks import Block, Code, Heading, Table, shortened
from .memory import about_cures
from .patch import patch

_LINES, _ACTIVITIES = 12, 4
_LEAST_SHARE = 0.005
_WIDTH = 100


def about_findings(run: Run, is_brief: bool = False) -> Iterator[Block]:
    """In brief, a finding that is no fault gets only its first sentences."""
    judged, outcomes = verdict(run), {one.finding: one for one in patch(run).outcomes}
    if judged.state not in ("crashed", "hung"):  # the first finding says that
        yield judged.text
        yield from [Code(judged.code)] if is_brief and judged.code else []
    for index, finding in enumerate(findings(run)):
        place = f" at {finding.where}" if finding.where else ""
        if is_brief and finding.severity == "info":
            follows_fault = index > 0 and findings(run)[index - 1].severity == "fault"
            yield from [Heading("Also", 3)] * follows_fault
            yield f"Note{place}: {finding.summary}"
            continue
        yield Heading(f"{finding.severity.capitalize()}: {finding.id}{place}", 3)
        yield f"{finding.summary} {finding.evidence}"
        for thread in judged.threads if finding.id == "stuck" else ():
            yield from (f"{thread.name}:", Code(thread.text))
        is_advised = finding.severity == "fault" or finding.id == "repeated-work"
        if finding.fix and is_advised:
            yield f"Fix: {finding.fix}"
            if (one := outcomes.get(index)) and one.refused:
                yield f"No patch: {one.refused}."
            elif one:
                yield f"`tb-steptime fix` prints a patch. {one.notes}"
            yield from [Code(finding.fix_code)] if finding.fix_code else []
        yield from about_cures(run) if finding.id == "crash" else ()


def about_checks(run: Run) -> Iterator[Block]:
    """What could not be checked. The JSON report has the ids."""
    unchecked = verdict(run).unchecked if run.kind else []
    if needs := [NEEDED[one.reason] for one in unchecked if one.reason in NEEDED]:
        count = sum(len(one.ids) for one in unchecked if one.reason in NEEDED)
        wanted = " or ".join(filter(None, [", ".join(needs[:-1]), needs[-1]]))
        yield f"{count} of the {len(REMEDIES)} checks could not run without {wanted}."
    for one in (one for one in unchecked if one.reason not in NEEDED):
        yield f"{', '.join(one.ids)}: {one.reason}."


def about_code(run: Run) -> Iterator[Block]:
    found = code(run)
    if not found.lines or not found.total_s:
        return
    least = _LEAST_SHARE * found.total_s
    shown = [line for line in found.lines if line.where and line.seconds >= least][:_LINES]
    rest = [line for line in found.lines if line.where and line not in shown]

    def row(name: str, seconds: float, text: str = "") -> list[str]:
        return [name, duration(seconds), percent(seconds / found.total_s), text]

    rows = []
    for line in (*shown, *(line for line in found.lines if line.where is None)):
        text = shortened(line.text or "")
        rows.append(row(line.where or "On no line", line.seconds, text))
        large = [one for one in line.activities[:_ACTIVITIES] if one.seconds >= least]
        large = large or line.activities[:1]
        rows += [row(f"  {one.label}", one.seconds) for one in large]
        if (others := line.seconds - sum(one.seconds for one in large)) >= least:
            rows.append(row("  Other", others))
    if rest:
        rows.append(row(counted(len(rest), "other line"), sum(line.seconds for line in rest)))
    yield Heading("Your code")
    yield found.note
    yield Table(["", "time", "share", "line"], rows, range(1, 3))


def summary(run: Run, logs: str) -> str:
    """Returns the short summary: at most ten lines, wrapped for a terminal."""

    def lines(text: str, most: int) -> list[str]:
        return textwrap.wrap(
            printable(text), _WIDTH, max_lines=most, placeholder=" …", break_on_hyphens=False
        )

    whole, judged = budget(run), verdict(run)
    parts = sorted(whole.parts, key=lambda part: -part.seconds)[:4]
    shares = ", ".join(
        f"{p.label[0].lower()}{p.label[1:]} "
        f"{'≈' * (p.basis != 'measured')}{percent(p.seconds / whole.total_s)}"
        for p in parts
    )
    said = lines(f"tb-steptime: {duration(whole.total_s)}{': ' * bool(shares)}{shares}.", 2)
    first = next(iter(findings(run)), None)
    place = f" at {first.where}" if first and first.where else ""
    if first and first.severity == "fault" and first.id in ENDINGS:
        said = lines(first.summary, 3) + said
    elif first and first.severity == "fault":
        said += lines(f"Fault{place}: {first.summary}", 3)
        said += lines(f"Fix: {first.fix}", 2 if judged.caveat else 3) if first.fix else []
        said += lines(judged.caveat, 2) if judged.caveat else []
    else:
        said += lines(judged.text, 3) + (lines(f"Note{place}: {first.summary}", 3) if first else [])
    command = "fix" if patch(run).diff else "report"
    return "\n".join([*said, printable(f"Next: tb-steptime {command} {shlex.quote(logs)}")]) + "\n"
