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


class Result(NamedTuple):
    name: str
    verified: list[str]
    others: list[str]
    claimed: float = 0
    basis: str = ""
    saved: float = 0
    cured: float | None = None
    took: float = 0
    shares: tuple[float, float] = (0, 0)
    """The claim and the rerun's saving, each as a share of its own original's time."""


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
    plain = _full_run(project, pinned, "plain", traces=False)
    if found["diff"]:
        subprocess.run(
            ["git", "apply"], input=found["diff"], text=True, cwd=project.home, check=True
        )
    flags = [
        w
        for text in re.findall(r"`(--.*?)`", " ".join(found["settings"]))
        for w in shlex.split(text)
    ]
    for key, value in re.findall(r'\["(\w+)"\]` to (\w+)', " ".join(found["settings"])):
        project.script.write_text(
            re.sub(rf"\b{key}=\w+", f"{key}={value}", project.script.read_text())
        )
    saved, cured = plain - _full_run(project, pinned, "edited", *flags, traces=False), None
    if project.case.cure:
        cure = Project(folder / "cured", name, is_cured=True)
        cured = plain - _full_run(cure, pinned, "cured", traces=False)
    saving = found["saving"]
    claimed, shares = saving["saved_s"], (saving["saved_s"] / saving["before_s"], saved / plain)
    return Result(name, verified, others, claimed, saving["basis"], saved, cured, took, shares)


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

    header(
        "script",
        "verified",
        "claimed",
        "as a share",
        "a rerun saves",
        "the cure saves",
        "took",
        "other edits",
    )
    results = []
    with ThreadPoolExecutor(cores.qsize()) as pool:
        for one in pool.map(measure, names):
            times = (f"{each:.1f} s" if each else "" for each in (one.saved, one.cured, one.took))
            claimed = f"{one.claimed:.1f} s, {one.basis}" if one.verified else ""
            shares = "{:.0%} for {:.0%}".format(*one.shares) if one.verified else ""
            row(
                f"`{one.name}`",
                ", ".join(one.verified),
                claimed,
                shares,
                *times,
                "; ".join(one.others),
            )
            results.append(one)
    curable = [one for one in results if FAULTY[one.name].cure]
    good = sum(bool(one.verified) and one.saved >= 0.8 * (one.cured or 0) for one in curable)
    errors = sorted(abs(one.claimed / one.saved - 1) for one in results if one.verified)
    print(f"\n{len(errors)} of {len(results)} scripts get a verified change.")
    print(f"{good} of the {len(curable)} with a cure get one that saves 80% of what it does.")
    if errors:
        close, middle = sum(error <= 0.2 for error in errors), errors[len(errors) // 2]
        print(f"{close} claims are within 20% of the rerun; the median is off by {middle:.0%}.")


if __name__ == "__main__":
    on_faulty_scripts(*sys.argv[1:])
