"""`tb-steptime merge` beside the jq one-liner and `timeline.Timeline`, and on large inputs."""

from __future__ import annotations

import sys
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from . import inputs
from .measure import OURS, cost, header, output, row, seconds

OUT = inputs.HOME / "merged.json"
JQ = 'cd "$0" && jq -s \'{traceEvents: map(.traceEvents[])}\' timeline_* > "$1"'


class _Event(msgspec.Struct):
    cat: str = ""
    ts: float = 0
    dur: float = 0


def _ops(path: Path, category: str = "Op") -> NDArray[np.float64]:
    """Each op's start, counted from the first, and its duration, in microseconds."""
    trace = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    events = msgspec.json.decode(trace["traceEvents"], type=list[_Event])
    ops = np.array(sorted((event.ts, event.dur) for event in events if event.cat == category))
    return ops - (ops[0, 0], 0)


def _check(expected: NDArray[np.float64], category: str = "Op") -> None:
    np.testing.assert_allclose(_ops(OUT, category), expected, rtol=0, atol=0.002)


def _merge(*paths: Path) -> list[object]:
    return [OURS, "merge", *paths, "-o", OUT]


def _remove_output() -> None:
    OUT.unlink(missing_ok=True)


def _beside_jq(work: str, traces: Path, category: str) -> NDArray[np.float64]:
    """Prints a row, and returns the ops that both outputs hold."""
    peer = cost(["sh", "-c", JQ, traces, OUT], before=_remove_output)
    expected = _ops(OUT, category)
    ours = cost(_merge(traces), 7, _remove_output)
    _check(expected, category)
    row(work, ours, f"jq one-liner: {peer}", ours.against(peer))
    return expected


def beside_peers() -> None:
    home, torch_trace = inputs.densenet(), inputs.torch_trace()
    header("work", "tb-steptime", "peer", "ratio")
    _beside_jq("merge a PyTorch trace", torch_trace, "cpu_op")
    expected = _beside_jq("merge 50 timelines", home / "json", "Op")

    (events,) = (home / "events").iterdir()
    peer_s, spans = output([inputs.TF1, inputs.SCRIPTS / "timeline_peer.py", events]).split()
    ours = cost(_merge(events), 5, _remove_output)
    _check(expected)
    assert len(expected) == int(spans)
    ratio = f"{float(peer_s) / ours.seconds:.1f}× as fast"
    peer = f"`Timeline` alone: {float(peer_s):.1f} s"
    row("the same steps from an event file", ours, peer, ratio)

    small = [inputs.many_files() / f"timeline_{step}.json" for step in (0, 1)]
    ours_s, bare = (
        seconds(_merge(*small), 21, _remove_output),
        seconds([sys.executable, "-c", "pass"], 21),
    )
    row(
        "two small files",
        f"{ours_s * 1e3:.0f} ms",
        f"`python -c pass`: {bare * 1e3:.0f} ms",
        f"{ours_s / bare:.1f}× as long",
    )


def at_scale() -> None:
    header("input", "size", "tb-steptime", "time against a tenth of it")
    before = None
    for name, path, repeats, is_tenfold in (
        ("50 timelines", inputs.densenet() / "json", 7, False),
        ("500 timelines", inputs.ten_times(), 3, True),
        ("50 steps as one capture", inputs.one_file(), 7, False),
        ("500 steps as one capture", inputs.one_large_file(), 3, True),
        ("10,000 small files", inputs.many_files(), 1, False),
    ):
        ours = cost(_merge(path), repeats, _remove_output)
        size = sum(file.stat().st_size for file in path.iterdir()) / 1e6
        ratio = f"{ours.seconds / before.seconds:.1f}×" if before and is_tenfold else ""
        row(name, f"{size:,.0f} MB", ours, ratio)
        before = ours
    _remove_output()
