"""`fix --verify` on each faulty script: its claim, beside full runs of its result and the cure.

`python -m benchmarks.verifying [PATTERN...]` picks scripts. Each has one core to itself.
"""

from __future__ import annotations

import fnmatch
import json
import os
import queue
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tb_steptime.formats.io.reading import Limits
from tb_steptime.ledger.budget import budget
from tb_steptime.ledger.samples import spent
from tb_steptime.runs import read_runs
from tests.cases.project import Project
from tests.cases.table import FAULTY

from .measure import OURS, header, row

TIME = os.environ.get("VERIFY_TIME", "10min")
_HUNG_S = 300
_RERUNS = 3  # where one misses a target: TensorFlow now and then idles for seconds after `fit`


class Result(NamedTuple):
    name: str
    verified: list[str]
    others: list[str]
    claimed: float = 0
    basis: str = ""
    took: float = 0
    reruns: tuple[tuple[float, float, float], ...] = ()
    """The seconds of the original, of the result and of the cure, in each round of full runs."""

    def savings(self, rounds: int = _RERUNS) -> tuple[float, float]:
        """What the result and the cure save, by the medians of the first rounds."""
        plain, after, cured = map(median, zip(*self.reruns[:rounds], strict=True))
        return plain - after, plain - cured

    def error(self, rounds: int = _RERUNS) -> float:
        return abs(self.claimed / self.savings(rounds)[0] - 1)

    def matches_cure(self, rounds: int = _RERUNS) -> bool:
        return bool(self.reruns) and self.savings(rounds)[0] >= 0.8 * self.savings(rounds)[1]

    def is_missed(self) -> bool:
        """By its first round."""
        return self.error(1) > 0.2 or not self.matches_cure(1)


def _full_run(project: Project, pinned: list[str], logdir: str, *words: str, traces: bool) -> float:
    """The seconds of a whole run, without its imports and the recorder's work."""
    options = ["--logdir", logdir] + ["--budget", "0"] * (not traces)
    command = [*pinned, OURS, "record", *options, "--", *project.command, *words]
    subprocess.run(command, cwd=project.home, check=True, capture_output=True, timeout=_HUNG_S)
    (run,), _ = read_runs([str(project.home / logdir)], None, Limits())
    imports = sum(one.seconds for one in spent(run) if one.activity == "importing")
    return budget(run).total_s - budget(run).seconds("recorder") - imports


def _measure(name: str, core: int, folder: Path) -> Result:
    pinned, project = ["taskset", "-c", str(core)], Project(folder / "plain", name).uncure()
    _full_run(project, pinned, "recorded", traces=True)
    began = time.monotonic()
    options = ["--verify", "--allow-numerics", "--time", TIME, "--format", "json"]
    command = [*pinned, OURS, "fix", "recorded", *options, "--", *project.command]
    done = subprocess.run(command, cwd=project.home, capture_output=True, text=True)
    if done.returncode:
        return Result(name, [], [done.stderr[-300:].replace("\n", " ")])
    found, took = json.loads(done.stdout), time.monotonic() - began
    verified = [one["id"] for one in found["edits"] if one["status"] == "verified"]
    others = [
        f"{one['id']}, {one['status']}: {one['reason']}" for one in found["edits"] if one["reason"]
    ]
    if not verified:
        return Result(name, [], others, took=took)
    edited, saving = Project(folder / "edited", name).uncure(), found["saving"]
    flags = _apply(edited, found["diff"], " ".join(found["settings"]))
    cure = Project(folder / "cured", name, is_cured=True) if project.case.cure else None
    result = Result(name, verified, others, saving["saved_s"], saving["basis"], took)
    while not result.reruns or (len(result.reruns) < _RERUNS and result.is_missed()):
        logdir = f"full-{len(result.reruns)}"
        plain = _full_run(project, pinned, logdir, traces=False)
        after = _full_run(edited, pinned, logdir, *flags, traces=False)
        cured = _full_run(cure, pinned, logdir, traces=False) if cure else plain
        result = result._replace(reruns=(*result.reruns, (plain, after, cured)))
    return result


def _apply(project: Project, diff: str, settings: str) -> list[str]:
    """Does what `fix` has said to do. Returns the flags to add."""
    if diff:
        subprocess.run(["git", "apply"], input=diff, text=True, cwd=project.home, check=True)
    for key, value in re.findall(r'(\w+)(?:"\]` to|` is) (\w+)', settings):
        text = project.script.read_text()
        project.script.write_text(re.sub(rf"\b{key}=[^,)\n]+", f"{key}={value}", text))
    return [word for text in re.findall(r"`(--.*?)`", settings) for word in shlex.split(text)]


def on_faulty_scripts(*patterns: str) -> None:
    names = [name for pattern in patterns or "*" for name in fnmatch.filter(FAULTY, pattern)]
    cores: queue.Queue[int] = queue.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def measure(name: str) -> Result:
        core = cores.get()
        try:
            with tempfile.TemporaryDirectory() as folder:
                return _measure(name, core, Path(folder))
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            return Result(name, [], [f"a full run failed: {(error.stderr or b'')[-200:]!r}"])
        finally:
            cores.put(core)

    columns = "claimed", "a rerun saves", "the cure saves", "rounds", "took", "other edits"
    header("script", "verified", *columns)
    results = []
    with ThreadPoolExecutor(cores.qsize()) as pool:
        for one in pool.map(measure, names):
            claimed = f"{one.claimed:.1f} s, {one.basis}" if one.verified else ""
            savings = one.savings() if one.reruns else (0, 0)
            saved = (f"{each:.1f} s" if each else "" for each in savings)
            cells = claimed, *saved, str(len(one.reruns)), f"{one.took:.0f} s"
            row(f"`{one.name}`", ", ".join(one.verified), *cells, "; ".join(one.others))
            results.append(one)
    _sum_up(results)


def _sum_up(results: list[Result]) -> None:
    curable = [one for one in results if FAULTY[one.name].cure]
    changed = [one for one in results if one.verified]
    print(f"\n{len(changed)} of {len(results)} scripts get a verified change.")
    for rounds, how in ((1, "By one full run"), (_RERUNS, f"With {_RERUNS} for each miss")):
        good = sum(one.matches_cure(rounds) for one in curable)
        errors = [one.error(rounds) for one in changed]
        print(
            f"{how}, {good} of the {len(curable)} with a cure get one that saves 80% of what it "
            f"does, and {sum(error <= 0.2 for error in errors)} claims are within 20%. The median "
            f"claim is off by {median(errors or [0]):.0%}."
        )


if __name__ == "__main__":
    on_faulty_scripts(*sys.argv[1:])
