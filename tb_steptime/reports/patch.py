"""The findings' edits, made on copies of the user's files, as one diff."""

from __future__ import annotations

import os
import shlex
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from ..diagnosis import diagnose
from ..edits.diff import changed_lines, unified
from ..edits.script import Edit, Refusal, Replacement
from ..model.units import printable
from ..redaction import source_lines
from ..remedies.sources import Files
from ..store.run import Run

NOT_RUN = (
    "This patch has not been run. To measure it, and check that training stays the same, use "
    "`tb-steptime fix LOGS --verify -- COMMAND`."
)


class Outcome(Struct, frozen=True):
    """The outcome of one finding's edit."""

    finding: int
    """Its index among the findings."""
    id: str
    where: str | None
    does: str
    changes_results: bool
    notes: str
    """Whether it can change results, and what it assumes."""
    refused: str | None = None


class ShownPatch(Struct, frozen=True):
    """A patch as the tab shows it. An HTML report has only the outcomes."""

    outcomes: list[Outcome]
    diff: str = ""
    """As `Patch.lines`."""
    command: str = "tb-steptime fix"
    """It prints the whole diff."""


class Patch(NamedTuple):
    outcomes: list[Outcome]
    diff: bytes = b""
    """With the user's lines as they are, so only for the `fix` command."""
    directory: str = ""
    """The directory in which to apply the diff."""
    is_stale: bool = False
    """Whether a file that the patch needs is missing or has changed since the run."""
    lines: str = ""
    """The changed lines, with no text of a string or a comment. It is safe to show these."""

    def text(self) -> bytes:
        """Returns the diff with a header of comments, which `git apply` ignores."""
        made = (one for one in self.outcomes if one.refused is None)
        notes = [[f"{one.id} at {one.where}: {one.does}", one.notes] for one in made]
        return with_header(self.diff, self.directory, [*notes, [NOT_RUN]])


def with_header(diff: bytes, directory: str, notes: list[list[str]]) -> bytes:
    paragraphs = [f"Apply with `git apply` in {directory}"]
    paragraphs += [text for about_one in notes for text in ("", *about_one)]
    lines = (
        line
        for text in paragraphs
        for line in textwrap.wrap(
            printable(text), 76, break_long_words=False, break_on_hyphens=False
        )
        or [""]
    )
    return diff and "".join(f"# {line}".rstrip() + "\n" for line in lines).encode() + diff


def notes_on(edit: Edit) -> str:
    are_same, why = edit.results[:2]
    notes = f"{'Results stay the same' if are_same else 'Can change results'}: {why}."
    return notes + (f" Assumes that {edit.assumes}." if edit.assumes else "")


def base_of(paths: Iterable[str], start: str, directory: str | None) -> str:
    """Where a diff of these files applies: the first of `directory`, the run's `start` and their
    own directory that they are all below.
    """
    common = os.path.commonpath([os.path.dirname(path) for path in paths])
    wanted = (os.path.realpath(directory) if directory else start, start, common)
    return next(each for each in wanted if os.path.commonpath([each, common]) == each)


def _add(files: Files, made: list[Replacement], edit: Edit) -> str | None:
    """Adds an edit's replacements to `made`, or returns why it can't."""
    try:
        own = list(edit.make(files.open))
        files.after([*made, *own])
    except Refusal as refusal:
        return str(refusal)
    except Exception as error:  # a failure loses only this edit
        return f"making it failed ({type(error).__name__})"
    made += own
    return None


def patch(run: Run, directory: str | None = None) -> Patch:
    """Returns the patch for a run's faults. If two edits conflict, the costlier finding wins."""
    files, outcomes = Files(run), []
    made: list[Replacement] = []
    for index, (finding, edit) in enumerate(diagnose(run).found):
        if edit is None or finding.severity != "fault":
            continue
        tried = ((one, _add(files, made, one)) for one in edit.alternatives())
        first = next(tried)
        edit, refused = first if first[1] is None else next((t for t in tried if not t[1]), first)
        are_same, notes = edit.results.are_same, "" if refused else notes_on(edit)
        outcomes.append(
            Outcome(index, finding.id, finding.where, edit.does, not are_same, notes, refused)
        )
    changed = files.after(made)
    if not changed:
        return Patch(outcomes, is_stale=files.is_stale)
    base, diff, lines = base_of(changed, files.start, directory), b"", ""
    for path, (script, after) in sorted(changed.items()):
        name, texts = os.path.relpath(path, base).replace(os.sep, "/"), (script.text, after)
        diff += unified(name, *(text.encode(script.encoding) for text in texts))
        lines += changed_lines(name, texts, (source_lines(script.text), source_lines(after)))
    return Patch(outcomes, diff, base, files.is_stale, lines)


def shown_patch(run: Run) -> ShownPatch:
    made = patch(run)
    return ShownPatch(made.outcomes, made.lines, shlex.join(["tb-steptime", "fix", run.logdir]))
