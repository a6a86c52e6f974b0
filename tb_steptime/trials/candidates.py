"""The edits that a run suggests, and the version of the command that each one makes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.steps import known_steps
from ..diagnosis import diagnose
from ..edits import origins
from ..edits.origins import Outside
from ..edits.script import Edit, Refusal
from ..frameworks import remedies
from ..remedies.searches import is_worth_trying
from ..remedies.sources import Files, settable
from ..store.run import Run


class Candidate(NamedTuple):
    """Alternatives, of which the fastest that passes is kept."""

    id: str
    where: str | None
    edits: list[Edit]
    is_minor: bool = False
    """Whether its finding is no fault."""
    onset: int = 0
    """The updates that come before its finding costs anything."""


class Version(NamedTuple):
    """The user's command, with some edits."""

    sources: dict[str, bytes] = {}  # noqa: RUF012 (never changed in place)
    """The edited files, by real path."""
    originals: dict[str, bytes] = {}  # noqa: RUF012
    arguments: dict[str, list[str]] = {}  # noqa: RUF012
    """What is added to the command, by flag or key."""
    settings: dict[str, str] = {}  # noqa: RUF012
    """What the user must set, where no patch may: "run with `--workers 4`"."""
    environment: dict[str, str] = {}  # noqa: RUF012
    stand_ins: tuple[tuple[bytes, bytes], ...] = ()
    """For each key that no command line can set, the code that sets it here, and the user's own."""

    def patched(self, path: str) -> bytes:
        """The file as the patch leaves it."""
        data = self.sources[path]
        for stand_in, own in reversed(self.stand_ins):
            data = data.replace(stand_in, own)
        return data


class Made(NamedTuple):
    version: Version
    settings: list[str]
    """Those that this edit adds."""
    doubts: list[str]
    """Why `fix` alone would not make this edit."""
    overrides: origins.Origin | None


def candidates(run: Run) -> Iterator[Candidate]:
    """The findings' edits, faults first; then the values that are worth a try in any run."""
    fixes, diagnosis = remedies.of(run), diagnose(run)
    for finding, edit in diagnosis.found:
        start = diagnosis.onsets.get((finding.id, finding.subject, finding.where), run.start)
        onset = _updates_before(run, start)
        edits = edit.alternatives() if edit else []
        edits += [
            one for more in fixes.tries.get(finding.id, ()) for one in more(run, finding.where)
        ]
        if finding.severity == "fault":
            yield Candidate(finding.id, finding.where, edits, onset=onset)
        elif is_worth_trying(run, finding.cost_s):  # but at no price to the user
            edits = [
                one for one in edits if {*one.results.changes} <= {"rounding", "order", "draws"}
            ]
            yield Candidate(finding.id, finding.where, edits, is_minor=True, onset=onset)
    for name, search in fixes.searches.items():
        if edits := list(search(run)):
            yield Candidate(name, None, edits)


def _updates_before(run: Run, time: int) -> int:
    counts, starts = (run.main_steps[name].to_numpy() for name in ("count", "start"))
    return round(known_steps(run) * float(counts[starts < time].sum() / max(counts.sum(), 1)))


def make(run: Run, version: Version, edit: Edit) -> Made:
    """`run` is a recording of `version`. Raises `Refusal`."""
    files = Files(run, version.sources)
    doubts = files.doubts if files.doubts is not None else []
    try:
        replacements = list(edit.make(files.open))
    except Outside as only:  # the edit is nothing but a setting
        replacements, doubts = [], [only]
    settings = []
    for outside in (each for each in doubts if isinstance(each, Outside)):
        origin, value = settable(run, outside.origin), outside.value.strip("\"'")
        is_settable = origin.is_direct and value not in ("True", "False")
        if is_settable and origin.kind in ("flag", "key", "environment variable"):
            version, setting = _set(version, origin, value)
            replacements = [each for each in replacements if each != outside.stand_in]
        elif outside.stand_in is not None:
            file, start, end, text = outside.stand_in
            script, setting = files.scripts[file], str(outside).rpartition("; ")[2]
            encoding = script.encoding.removesuffix("-sig")
            pair = text.encode(encoding), script.text[start:end].encode(encoding)
            version = version._replace(stand_ins=(*version.stand_ins, pair))
            setting = setting.replace("that", str(origin), 1)
        else:
            raise outside
        settings.append(setting)
        version = version._replace(settings={**version.settings, origin.name: setting})
    overrides = None
    for path, (script, text) in files.after(replacements).items():
        before, after = (each.encode(script.encoding) for each in (script.text, text))
        sources, originals = {**version.sources, path: after}, {path: before, **version.originals}
        version = version._replace(sources=sources, originals=originals)
        own = [each for each in replacements if each.file == script.file]
        overrides = overrides or origins.overridden(script, own)
    if not replacements and not settings:
        raise Refusal("it changes nothing")
    others = [str(each) for each in doubts if not isinstance(each, Outside)]
    return Made(version, list(dict.fromkeys(settings)), others, overrides)


def _set(version: Version, origin: origins.Origin, value: str) -> tuple[Version, str]:
    if not re.fullmatch(r"-{0,2}\w[\w.-]*" if origin.kind == "flag" else r"\w[\w.]*", origin.name):
        raise Refusal("the log names no plain setting")  # a log never chooses what is run
    if origin.kind == "environment variable":
        changed = version._replace(environment={**version.environment, origin.name: value})
        return changed, f"run with `{origin.name}={value}` in the environment"
    words = [origin.name, *value.split()] if origin.kind == "flag" else [f"{origin.name}={value}"]
    changed = version._replace(arguments={**version.arguments, origin.name: words})
    return changed, f"run with `{shlex.join(words)}`"
