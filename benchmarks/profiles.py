"""From an XPlane to the table of layers, beside XProf's framework op stats."""

from __future__ import annotations

import json
import shutil

from . import inputs
from .measure import OURS, cost, header, output, row


def beside_xprof() -> None:
    (path,) = inputs.profile().rglob("*.xplane.pb")
    cache = inputs.HOME / "cache"

    def forget() -> None:
        shutil.rmtree(cache, ignore_errors=True)
        for saved in set(path.parent.iterdir()) - {path}:  # XProf's
            saved.unlink()

    report = ["env", f"STEPTIME_CACHE={cache}", OURS, "report", path, "--format", "json"]
    xprof = [inputs.TF2, inputs.SCRIPTS / "xprof_peer.py", path]
    (run,) = json.loads(output(report))["runs"]
    our_us, their_us = sum(trace["op_us"] for trace in run["traces"]), float(output(xprof))
    assert abs(our_us / their_us - 1) < 0.02, (our_us, their_us)
    ours, peer = cost(report, 5, forget), cost(xprof, 3, forget)
    forget()
    header("work", "tb-steptime", "peer", "ratio")
    ratio = (
        f"{peer.seconds / ours.seconds:.1f}× as fast, in 1/{peer.megabytes / ours.megabytes:.1f} "
        "of the memory"
    )
    row("XPlane to layers", ours, f"XProf's op stats: {peer}", ratio)
