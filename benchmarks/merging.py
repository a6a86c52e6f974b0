"""`tb-steptime merge` beside the jq one-liner and `timeline.Timeline`, and on large inputs."""

from __future__ import annotations

import sys
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from . import inputs
from .measure import (
    OURS,
    PEER_COLUMNS,
    Cost,
    Target,
    beside,
    cost,
    header,
    long_cost,
    output,
    row,
    seconds,
)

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


def _beside_jq(work: str, traces: Path, category: str, target: Target) -> NDArray[np.float64]:
    """Prints a row, and returns the ops that both outputs hold."""
    peer = long_cost(["sh", "-c", JQ, traces, OUT], before=_remove_output)
    expected = _ops(OUT, category)
    ours = cost(_merge(traces), 7, _remove_output)
    _check(expected, category)
    beside(work, ours, "the jq one-liner", peer, target)
    return expected


def beside_peers() -> None:
    home, torch_trace = inputs.densenet(), inputs.torch_trace()
    header(*PEER_COLUMNS)
    _beside_jq("merge a PyTorch trace", torch_trace, "cpu_op", Target(12, 148))
    expected = _beside_jq("merge 50 timelines", home / "json", "Op", Target(15, 120))

    (events,) = (home / "events").iterdir()
    peer_s, spans = output([inputs.TF1, inputs.SCRIPTS / "timeline_peer.py", events]).split()
    ours = cost(_merge(events), 5, _remove_output)
    _check(expected)
    assert len(expected) == int(spans)
    peer = Cost(float(peer_s), 0)
    beside("the same steps from an event file", ours, "`Timeline` alone", peer, Target(14, 325))

    small = [inputs.many_files() / f"timeline_{step}.json" for step in (0, 1)]
    ours_s, bare = (
        seconds(_merge(*small), 21, _remove_output),
        seconds([sys.executable, "-c", "pass"], 21),
    )
    row(
        "merge two small files",
        f"{ours_s * 1e3:.0f} ms",
        f"`python -c pass`: {bare * 1e3:.0f} ms",
        f"{ours_s / bare:.1f}× as long",
        "",
    )


def at_scale() -> None:
    header("input", "size", "tb-steptime", "against a tenth of it")
    for name, path, tenth in (
        ("500 timelines", inputs.ten_times(), inputs.densenet() / "json"),
        ("the same events as one capture", inputs.one_large_file(), inputs.one_file()),
        ("10,000 files of seven events", inputs.many_files(), None),
    ):
        output(["sh", "-c", 'cat "$0"/* > /dev/null', path])  # or the disk would be measured
        ours, growth = long_cost(_merge(path), 1, _remove_output), ""
        if tenth:
            spans = _count_spans()
            small = cost(_merge(tenth), 3, _remove_output)
            assert spans == 10 * _count_spans()
            time, memory = ours.seconds / small.seconds, ours.megabytes / small.megabytes
            growth = f"{time:.1f}× the time, {memory:.2f}× the memory"
        size = sum(file.stat().st_size for file in path.iterdir()) / 1e6
        row(name, f"{size:,.0f} MB", ours, growth)
    _remove_output()


def _count_spans() -> int:
    with OUT.open("rb") as lines:  # each holds a batch
        return sum(line.count(b'"cat":"Op"') for line in lines)
