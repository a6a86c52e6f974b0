"""A trial harms nothing, in either kind of sandbox."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tb_steptime.trials.candidates import Version
from tb_steptime.trials.running import Failed, Runner, TimeIsUp

SCRIPT = Path(__file__).parent / "scripts/outputs.py"
KINDS = pytest.mark.parametrize("kind", ["overlay", "mirror"])
HABITS = {"clears": 10, "clears_in_a_shell": 10, "resumes": 3, "rotates": 10, "appends": 10}


def contents(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current directory. Nothing in it or beside it may change, and no scratch may stay."""
    home, scratch = tmp_path / "a user's: files, here", tmp_path / "scratch"
    for out in (home / "project/out", home / "elsewhere"):
        (out / "old").mkdir(parents=True)
        (out / "large.bin").write_bytes(bytes(2 << 20))
        for name in ("last.json", "old/0.json", "old/1.json", "log.txt"):
            (out / name).write_text('{"step": 7}')
    shutil.copy(SCRIPT, home / "project")
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.chdir(home / "project")
    before = contents(home)
    yield home / "project"
    assert contents(home) == before and list(scratch.iterdir()) == []


def trial(kind, *arguments, version=Version(), updates=100, seconds=120, has_network=False):  # noqa: B008
    command = [sys.executable, SCRIPT.name, *map(str, arguments)]
    with closing(Runner(command, seconds, [], has_network)) as runner:
        runner.kinds = [kind]
        return runner.trial(version, updates).ranks[0]


@KINDS
@pytest.mark.parametrize("habit", HABITS)
def test_a_script_sees_its_files_and_changes_none(project, kind, habit):
    seen = trial(kind, habit, "out")
    assert (seen.updates, seen.is_whole) == (HABITS[habit], True)


@pytest.mark.parametrize("habit", [*HABITS, "grows"])
def test_an_overlay_covers_every_directory(project, habit):
    assert trial("overlay", habit, project.parent / "elsewhere").is_whole


@pytest.mark.parametrize("habit", [*HABITS, "grows"])
def test_a_mirror_stops_before_a_write_that_it_cannot_divert(project, habit):
    out = "out" if habit == "grows" else project.parent / "elsewhere"
    with pytest.raises(
        Failed, match=r"(?s)(elsewhere|large.bin|old|\.json|rm).*stopped before a write"
    ):
        trial("mirror", habit, out)


@KINDS
def test_only_the_trial_sees_an_edited_file(project, kind):
    edited = SCRIPT.read_bytes().replace(b"else 10)", b"else 4)")
    version = Version({str(project / SCRIPT.name): edited})
    assert trial(kind, "appends", project / "out", version=version).updates == 4


def sleepers(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]


@KINDS
def test_a_trial_stops_at_its_limit_with_all_its_children(project, kind):
    mark = f"900.{os.getpid()}"
    seen = trial(kind, "lingers", "out", mark, updates=25)
    assert (seen.updates, seen.is_whole, sleepers(mark)) == (25, False, [])
    with pytest.raises(TimeIsUp):
        trial(kind, "lingers", "out", mark, updates=10**9, seconds=2)
    assert sleepers(mark) == []


@KINDS
def test_a_trial_reaches_no_server_unless_it_may(project, kind):
    with socket.socket() as server:
        for port in range(9000, 9999):  # as a service's, and not a rank's
            with suppress(OSError):
                server.bind(("127.0.0.1", port))
                break
        server.listen()
        with pytest.raises(Failed, match="--allow-network"):
            trial(kind, "uploads", "out", port)
        assert trial(kind, "uploads", "out", port, has_network=True).is_whole


def test_an_overlay_needs_no_privilege(project):
    code = f"from {__name__} import trial; print(trial('overlay', 'clears', 'out').updates)"
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([*as_user, sys.executable, "-c", code], env=environment)
    assert printed == b"10\n"


def test_an_idle_wait_after_the_last_step_is_no_part_of_a_trials_time(project):
    seen = trial("overlay", "idles", "out")
    assert seen.idle_ns >= 1.9e9 and seen.seconds - max(seen.times.values()) < 1
