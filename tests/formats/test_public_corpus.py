"""Other people's traces give the raw values that were computed for them independently."""

import json

import numpy as np
import pytest

import tb_steptime
from tb_steptime.formats import registry
from tb_steptime.formats.io.files import look_up
from tb_steptime.formats.io.reading import Reading
from tb_steptime.formats.io.signatures import recognise
from tests.builders import own_events, read_merged, report
from tests.support import shared

PUBLIC = shared("corpus/public")
EXPECTED = json.loads((PUBLIC / "expected.json").read_text())
WITH_SPANS = [name for name, facts in EXPECTED.items() if facts.get("spans")]


def read(name):
    file = look_up(str(PUBLIC / name))
    (source,) = registry.split(file, recognise(file, expected=False))
    reading = Reading(source)
    with registry.captures(reading) as captures:
        return [capture.trace() for capture in captures], reading


@pytest.mark.parametrize("name", WITH_SPANS)
def test_spans(name):
    facts = EXPECTED[name]
    pairs = facts.get("begin_end", {"pairs": 0, "total_us": 0})
    (trace,), _ = read(name)
    assert len(trace.op) == facts["spans"] + pairs["pairs"]
    total = facts["total_dur_us"] + pairs["total_us"]
    assert trace.duration.sum() / 1000 == pytest.approx(total, abs=0.001 * len(trace.op))
    if not pairs["pairs"]:
        assert trace.start.min() / 1000 == pytest.approx(facts["first_start_us"], abs=0.25, rel=0)
        assert (trace.end.max() - trace.start.min()) / 1000 == pytest.approx(
            facts["extent_us"], abs=0.002
        )
        _, counts = np.unique([trace.lanes[lane].device for lane in trace.lane], return_counts=True)
        assert sorted(counts) == sorted(lane["spans"] for lane in facts["lanes"].values())
    assert trace.origin.clock == (facts.get("profile_start_time_ns") or trace.origin.clock)


@pytest.mark.parametrize("name", WITH_SPANS)
def test_merging_keeps_every_event_and_the_report_adds_up(tmp_path, name):
    facts = EXPECTED[name]
    tb_steptime.merge(PUBLIC / name, tmp_path / "out.json")
    phases = [event["ph"] for event in own_events(read_merged(tmp_path / "out.json"))]
    for phase, count in facts.get("phases", {"X": facts["spans"]}).items():
        assert phase in ("M", "(none)") or phases.count(phase) == count
    run = report(PUBLIC / name)
    assert sum(row["wall_us"] for row in run["layers"]) == pytest.approx(
        run["layer_steps"]["step_us"]
    )
    assert sum(part["seconds"] for part in run["budget"]["parts"]) == pytest.approx(
        run["duration_s"]
    )
    if name.startswith("chrome/"):
        return  # where no span is an op, moving one to a spare lane changes what it nests in
    again = report(tmp_path / "out.json")
    assert [t["op_us"] for t in again["traces"]] == pytest.approx(
        [t["op_us"] for t in run["traces"]], rel=0.01
    )


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("tfevents")])
def test_event_files(name):
    facts = EXPECTED[name]
    traces, reading = read(name)
    log = reading.log
    assert (traces, log.untimed) == ([], len(facts["run_metadata"]))
    assert len(log.times) == facts["complete_records"]
    assert reading.source.end - reading.resume == facts["truncated_tail_bytes"]
    assert [(m.what.upper(), m.step, m.path) for m in log.milestones] == [
        (entry["status"], entry["step"], entry["path"]) for entry in facts["session_logs"]
    ]
    rates = log.series["global_step/sec"].value if facts["global_step_per_sec_points"] else []
    assert len(rates) == facts["global_step_per_sec_points"]
    assert not rates or np.mean(rates) == pytest.approx(facts["global_step_per_sec"]["mean"])
