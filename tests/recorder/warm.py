"""Runs scripts in forks of a process that has already imported their frameworks.

That saves most of a short script's time. It is recorded from code, so use `harness` for what only
the `record` command does: start-up, child processes and the ways to end.
"""

import functools
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.recorder import harness
from tests.support import ROOT, interpreter

_FRAMEWORKS = r"tensorflow|keras|tf_keras|torch|lightning|transformers|jax|flax|optax"
_scratch = tempfile.TemporaryDirectory(prefix="warm-")


def _imports(script):
    """The frameworks that it imports at the top, before it sets a variable that one may read."""
    text = script.read_text().partition("\nos.environ[")[0]
    names = set(re.findall(rf"(?m)^(?:import|from) ({_FRAMEWORKS})\b", text))
    return tuple(sorted(names | ({"torch._dynamo"} if "torch" in names else set())))


@functools.lru_cache(maxsize=8)
def _server(stack, modules, folder, env, is_recording):
    """It ends when its input is closed."""
    scratch = tempfile.mkdtemp(dir=_scratch.name) if is_recording else ""
    return subprocess.Popen(
        [interpreter(stack), harness.SCRIPTS / "warm_server.py", scratch, *modules],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT), **dict(env)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _keywords(options):
    words, keywords = iter(options), {}
    for word in words:
        name = word.removeprefix("--").replace("-", "_")
        keywords[name] = name == "memory" or next(words)
    return {name: int(each) if name == "trace_every" else each for name, each in keywords.items()}


def _run(logdir, stack, script, args, options, env, cwd):
    script = harness.SCRIPTS / script
    # The recorder names files relative to the folder that it was loaded in.
    folder = ROOT if cwd else script.parent
    server = _server(stack, _imports(script), folder, tuple(dict(env).items()), bool(logdir))
    home = Path(tempfile.mkdtemp(dir=_scratch.name))
    streams = [home / "stdout", home / "stderr"]
    request = {
        "argv": [script, *map(str, args)],
        "cwd": cwd or folder,
        "logdir": logdir,
        "options": _keywords(options),
        "streams": streams,
    }
    print(json.dumps(request, default=str), file=server.stdin, flush=True)
    status = int(server.stdout.readline())
    return subprocess.CompletedProcess(request, status, *(path.read_text() for path in streams))


def recorded(logdir, stack, script, *args, options=(), env=(), status=0, warnings=0, cwd=None):
    process = _run(logdir, stack, script, args, options, env, cwd)
    return harness.checked(logdir, process, status, warnings)


def unwrapped(logdir, stack, script, *args, warnings=0, env=()):
    return harness.checked(logdir, _run(None, stack, script, args, (), env, None), 0, warnings)
