"""Whether anything is wrong, as far as the logs can tell."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, field

from ..analysis.hints import record_command
from ..ledger.budget import budget
from ..model.records import Notice
from ..model.units import counted, duration, percent
from ..store.run import Run
from . import ENDINGS, FEWEST_STEPS, diagnose, findings
from .ending import ThreadStack, hung_threads, when


class Unchecked(Struct, frozen=True):
    reason: str
    ids: list[str]


class Verdict(Struct, frozen=True):
    state: Literal["crashed", "hung", "faults", "incomplete", "too-little", "no-fault"]
    text: str
    unchecked: list[Unchecked]
    code: str | None = None
    """A command that would log more."""
    caveat: str | None = None
    """If faults were found: why others may have been missed. `text` ends with it."""
    threads: list[ThreadStack] = field(default_factory=list)
    """Where each thread of a hung process stands."""


def verdict(run: Run) -> Verdict:
    unchecked = [Unchecked(*pair) for pair in diagnose(run).unchecked.items()]
    faults = [finding for finding in findings(run) if finding.severity == "fault"]
    if faults and faults[0].id in ENDINGS:
        state: Literal["crashed", "hung"] = "crashed" if faults[0].id == "crash" else "hung"
        return Verdict(state, faults[0].summary, unchecked, threads=hung_threads(run))
    if faults:  # with few steps or plain logs, a fault that does show needs no caveat
        caveat = _unchecked_training(run)
        text = f"{counted(len(faults), 'fault')} found.{f' {caveat}' if caveat else ''}"
        return Verdict("faults", text, unchecked, caveat=caveat)
    if lapse := _lapse(run):
        return Verdict("incomplete", lapse, unchecked)
    if lack := _too_little(run):
        is_checked = run.framework != "onnx" and (run.kind or not run.is_live)
        code = record_command(run) if is_checked and not run.recorded else None
        return Verdict("too-little", lack, unchecked if is_checked else [], code)
    text = "No fault found."
    if (noted := max((finding.cost_s for finding in findings(run)), default=0)) >= 1:
        text += (
            f" The largest cost, {duration(noted)}, is paid only once or is too small to count as "
            "a fault."
        )
    return Verdict("no-fault", text, unchecked)


def objection(run: Run) -> str | None:
    """Why no gate may pass a run, whatever it checks and however fast the run was."""
    judged = verdict(run)
    return judged.text if judged.state in ("crashed", "hung") else _unchecked_training(run)


def doubt(run: Run) -> str | None:
    """Why it proves nothing if a fault was not found."""
    return _lapse(run) or _too_little(run)


def _unchecked_training(run: Run) -> str | None:
    return _lapse(run) or (None if run.kind == "train" else _too_little(run))


def _lapse(run: Run) -> str | None:
    """What went wrong with the recording or the checks themselves."""
    for one in run.endings:
        if one.how == "unrecorded" and not one.is_resumed:
            whose = f" of {one.who}" if one.who else ""
            how = f"is incomplete: {one.notice}" if one.notice else f"stopped {when(one)}"
            return f"The recording{whose} {how}, so the rest of the run was not checked."
    if failed := diagnose(run).failed:
        return (
            f"{counted(len(failed), 'check')} failed with an error ({', '.join(failed)}), so a "
            "fault may have been missed."
        )
    return None


def _too_little(run: Run) -> str | None:
    if run.framework == "onnx":
        return "This is an ONNX Runtime profile. Its ops are shown, but not checked for faults."
    if run.is_live and run.kind != "train":
        return "The run has started, but has not finished a training step yet."
    if not (lack := _lack(run)):
        return None
    how = "Let it train for longer." if run.recorded else "Record the run to measure all of it."
    if run.recorded and run.kind != "train":
        said = (n.text for n in run.records(Notice) if n.topic == "steps")
        how = "".join(f"The recorder reports: {text}. " for text in list(said)[:1])
        how += "If it does train, mark its steps with `tb_steptime.step()`."
    return f"Too little is logged to judge: {lack}. {how}"


def _lack(run: Run) -> str | None:
    parts, steps = budget(run), run.main_steps
    if not run.kind:
        return "the logs hold no steps"
    if run.kind != "train":
        return f"the logs hold no training steps, only `{run.kind}` steps"
    if (unknown := parts.seconds("unknown")) > parts.total_s / 2:
        return f"{percent(unknown / parts.total_s)} of the time is not in the logs"
    if (count := int(steps["count"].sum()) if run.recorded else len(steps)) < FEWEST_STEPS:
        return f"the logs hold only {counted(count, 'step time')}"
    if not run.recorded and run.windows.is_empty():
        return "the logs hold step times, but nothing about what happens in a step"
    if not run.recorded and steps["traced"].all():
        return "the logs hold only traced steps, and nothing about the time between them"
    return None
