"""`warm_server.py SCRATCH MODULE...` imports the modules, and forks for each script it is sent.

With a SCRATCH directory it imports them under the recorder, whose hooks then stay in place. It runs
on each stack's own Python.
"""

import atexit
import contextlib
import importlib
import json
import os
import runpy
import signal
import sys
import traceback


def recording(logdir, options):
    if not logdir:
        return contextlib.nullcontext()
    return importlib.import_module("tb_steptime").record(logdir, **options)


def run(argv, cwd, logdir, options, streams):
    """Returns the script's exit status."""
    for number, path in enumerate([os.devnull, *streams]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    signal.alarm(600)
    os.chdir(cwd)
    sys.argv, sys.path[0] = argv, os.path.dirname(argv[0])
    try:
        with recording(logdir, options):
            runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as ending:
        return ending.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def main(scratch, *modules):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    with recording(scratch, {}):
        for module in modules:
            importlib.import_module(module)
    for line in sys.stdin:
        child = os.fork()
        if not child:
            status = run(**json.loads(line))
            atexit._run_exitfuncs()  # and no more: a framework takes a second to unload
            sys.stdout.flush()
            os._exit(status)
        status = os.waitpid(child, 0)[1]
        print(
            os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status), file=answers
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
