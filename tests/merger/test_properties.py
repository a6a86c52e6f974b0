"""What holds for any traces at all."""

import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tb_steptime
from tests.builders import (
    US0,
    own_events,
    process,
    process_names,
    read_merged,
    report,
    span,
    write_trace,
)

SPAN = st.tuples(st.integers(0, 50), st.integers(0, 30), st.integers(1, 2), st.integers(0, 1))
FILES = st.lists(
    st.tuples(st.integers(0, 200), st.booleans(), st.lists(SPAN, min_size=1, max_size=8)),
    min_size=2,
    max_size=4,
)
seeded = settings(derandomize=True, deadline=None, max_examples=40)


def write(directory, files):
    """The paths, and each span's name, device, start and duration."""
    paths, expected = [], Counter()
    for index, (start, swapped, spans) in enumerate(files):
        devices = {1: "B", 2: "A"} if swapped else {1: "A", 2: "B"}
        events = [process(name, pid) for pid, name in devices.items()]
        for n, (at, dur, pid, tid) in enumerate(spans):
            events.append(span(f"{index}.{n}", US0 + start + at, dur, pid, tid))
            expected[f"{index}.{n}", devices[pid], US0 + start + at, dur] += 1
        paths.append(write_trace(directory / f"t{index}.json", events))
    return paths, expected


def merge(paths, out):
    tb_steptime.merge(paths, out)
    merged = read_merged(out)
    names, events = process_names(merged), own_events(merged)
    for a in events:
        for b in events:
            if (a["pid"], a["tid"]) == (b["pid"], b["tid"]):
                assert not a["ts"] < b["ts"] < a["ts"] + a["dur"] < b["ts"] + b["dur"]
    return Counter((e["name"], names[e["pid"]], e["ts"], e["dur"]) for e in events)


@seeded
@given(FILES)
def test_every_event_is_kept_in_any_order_and_in_stages(files):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        paths, expected = write(directory, files)
        assert merge(paths, directory / "a.json") == expected
        merge(paths[::-1], directory / "b.json")
        assert (directory / "a.json").read_bytes() == (directory / "b.json").read_bytes()
        merge(paths[::2], directory / "even.json")
        merge(paths[1::2], directory / "odd.json")
        assert (
            merge([directory / "even.json", directory / "odd.json"], directory / "c.json")
            == expected
        )


@seeded
@given(FILES)
def test_wall_time_and_the_budget_add_up(files):
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), files)
        run = report(name)
        assert sum(row["wall_us"] for row in run["layers"]) == pytest.approx(
            run["layer_steps"]["step_us"]
        )
        assert sum(part["seconds"] for part in run["budget"]["parts"]) == pytest.approx(
            run["duration_s"]
        )
