"""`python -m benchmarks [NAME...]` prints a Markdown table for each benchmark."""

from __future__ import annotations

import compileall
import subprocess
import sys

from . import everything, fixes, live, merging, profiles, ranks, tab, torch_tools, verifying
from .inputs import ROOT


def _script(name: str, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


BENCHMARKS = {
    "everything": everything.on_each_framework,
    "merge": merging.beside_peers,
    "scale": merging.at_scale,
    "xplane": profiles.beside_xprof,
    "kineto": profiles.beside_perfetto,
    "tab": tab.on_large_logs,
    "frames": lambda: _script("frames", str(tab.many_spans())),
    "live": live.after_a_day,
    "overhead": lambda: _script("overhead"),
    "torch": torch_tools.beside_peers,
    "ranks": ranks.at_scale,
    "fixes": fixes.claimed_and_saved,
    "verify": verifying.on_faulty_scripts,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"no benchmark {min(unknown)}; there are {', '.join(BENCHMARKS)}")
    compileall.compile_dir(ROOT / "tb_steptime", quiet=1)  # as installing it does
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        BENCHMARKS[name]()
