"""Runs each case with and without the recorder: `python tests/gpu/record.py FOLDER [cpu]`.

It needs only PyTorch and this checkout, so it also runs on a GPU machine that can install nothing.
"""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CASES = {"loop": ["--trace-every", "20"], "graph": [], "overhead": ["--trace-every", "1600"]}


def require_gpu():
    advice = "Name a Python whose PyTorch sees one: make test-gpu GPU_PYTHON=PATH"
    if not find_spec("torch"):
        sys.exit(f"No CUDA device: {sys.executable} has no PyTorch. {advice}")
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"No CUDA device: PyTorch {torch.__version__} finds none. {advice}")


def printed_by(*argv):
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    output = subprocess.check_output([sys.executable, *argv], env=env, cwd=ROOT, timeout=150)
    return json.loads(output.splitlines()[-1])


def main(folder, kind="cuda"):
    if kind == "cuda":
        require_gpu()
    for case, options in CASES.items():
        logs, script = Path(folder).resolve() / case, ["tests/gpu/scripts/train.py", kind, case]
        logs.mkdir(parents=True)
        record = ["-m", "tb_steptime", "record", "--quiet", "--logdir", str(logs), *options]
        printed = {
            "plain": printed_by(*script),
            "recorded": printed_by(*record, sys.executable, *script),
        }
        (logs / "printed.json").write_text(json.dumps(printed))


if __name__ == "__main__":
    main(*sys.argv[1:])
