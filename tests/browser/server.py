"""A real TensorBoard, in a process of its own."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

START_TIMEOUT_S = 120


@contextmanager
def tensorboard(*args, cache=None, python=sys.executable, lines=None):
    """Serves on a free loopback port, by default with an empty cache, and yields the URL.

    In the end, what it printed is added to `lines`.
    """
    command = [python, "-m", "tensorboard.main", "--host", "127.0.0.1", "--port", "0"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        log = Path(scratch, "tensorboard.log")
        environment = {**os.environ, "STEPTIME_CACHE": str(cache or Path(scratch, "cache"))}
        with log.open("w") as output:
            process = subprocess.Popen(
                [*command, *map(str, args)],
                stdout=output,
                stderr=output,
                env=environment,
                cwd=scratch,
            )
        try:
            yield _wait_for_url(process, log)
        finally:
            process.terminate()
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        assert "Traceback" not in log.read_text(), log.read_text()
        if lines is not None:
            lines += log.read_text().splitlines()


def _wait_for_url(process, log):
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(r" at (http://\S+) \(", log.read_text()):
            return found[1]
        time.sleep(0.05)
    raise RuntimeError(f"TensorBoard did not start:\n{log.read_text()}")
