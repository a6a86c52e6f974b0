"""`python -m tests.cases.record [PATTERN...]` records the stored logs again, on a quiet machine."""

import fnmatch
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.cases.packing import pack
from tests.cases.project import Project
from tests.cases.table import CASES


@contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            yield
        finally:
            busy.kill()


def record(name, variant, recordings):
    project = Project(recordings / variant, name, is_cured=variant == "cured")
    if variant == "patched":
        diff, said = project.patch(recordings / "plain/logs")
        assert diff, said
    if variant == "busy":
        with tempfile.TemporaryDirectory() as other, busy_process(), ThreadPoolExecutor() as pool:
            list(pool.map(Project.record, [project, Project(Path(other), name)]))
    else:
        project.record()


def main(patterns):
    names = [name for pattern in patterns for name in fnmatch.filter(CASES, pattern)]
    if not names:
        sys.exit(f"no case matches; they are: {' '.join(CASES)}")
    failed = []
    for name in names:
        print(name, flush=True)
        try:
            with tempfile.TemporaryDirectory() as recordings:
                for variant in CASES[name].variants:
                    record(name, variant, Path(recordings))
                pack(name, Path(recordings))
        except AssertionError as error:  # such as a fault that this machine is too fast for
            print(error, flush=True)
            failed.append(name)
    if failed:
        sys.exit(f"these keep their old logs: {' '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
