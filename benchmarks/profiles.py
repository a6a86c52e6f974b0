"""From a profile to the report, with no cache, beside the tools that read the same file."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import polars as pl

import tb_steptime
from tests import perfetto_engine

from . import inputs
from .measure import OURS, PEER_COLUMNS, Target, beside, cost, header, long_cost, output, row

_CACHE = inputs.HOME / "cache"


def _report(path: Path) -> list[object]:
    return ["env", f"STEPTIME_CACHE={_CACHE}", OURS, "report", path, "--format", "json"]


def _clear_cache() -> None:
    shutil.rmtree(_CACHE, ignore_errors=True)


def beside_xprof() -> None:
    (path,) = inputs.profile().rglob("*.xplane.pb")

    def forget() -> None:
        _clear_cache()
        for saved in set(path.parent.iterdir()) - {path}:  # XProf's
            saved.unlink()

    xprof = [inputs.TF2, inputs.SCRIPTS / "xprof_peer.py", path]
    # XProf lists only the heaviest ops, so compare those.
    spans = tb_steptime.load(path)[0].spans.filter(role="op")
    our_ns = dict(spans.group_by("name").agg(pl.col("duration_ns").sum()).iter_rows())
    theirs = {name: us for name, us in json.loads(output(xprof)).items() if name in our_ns}
    assert len(theirs) > 400, len(theirs)
    assert all(abs(our_ns[name] / 1000 / us - 1) < 0.001 for name, us in theirs.items())
    overview = [inputs.XPROF_RS, "get_overview", inputs.profile()]
    their_ms = float(json.loads(output(overview))["performance_summary"]["steptime_ms_average"])
    traces = json.loads(output(_report(path)))["runs"][0]["traces"]
    our_ms = sum(trace["duration_us"] for trace in traces) / len(traces) / 1000
    assert abs(our_ms / their_ms - 1) < 0.02, (our_ms, their_ms)
    ours, peer = cost(_report(path), 7, forget), long_cost(xprof, 3, forget)
    rust = cost(overview, 7, forget)
    forget()
    header(*PEER_COLUMNS)
    beside("XPlane to layers", ours, "XProf's framework op stats", peer, Target(6, 571))
    row(
        "the same",
        "",
        f"`xprof-rs get_overview`: {rust}",
        f"{rust.seconds / ours.seconds:.1f}×",
        "",
    )


def beside_perfetto() -> None:
    (path,) = inputs.torch_trace().iterdir()
    spans, found = tb_steptime.load(path)[0].spans, perfetto_engine.summary(path)
    # Perfetto counts the trace's two instants as slices.
    assert (len(spans) + 2, spans["duration_ns"].sum()) == (found["slices"], found["total_ns"])
    requests = inputs.HOME / "requests"
    requests.write_bytes(perfetto_engine.requests(path))
    peer = long_cost(
        ["sh", "-c", 'exec "$@" < "$0" > /dev/null', requests, *perfetto_engine.command()]
    )
    requests.unlink()
    ours = cost(_report(path), 7, _clear_cache)
    header(*PEER_COLUMNS)
    beside("report on the PyTorch trace", ours, "Perfetto loading it", peer, Target(3, 410))
