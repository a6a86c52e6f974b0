import json
import resource
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest

import tb_steptime
from tb_steptime.errors import InputError
from tb_steptime.merger import running, spool
from tests.builders import (
    CPU,
    US0,
    EventFile,
    command,
    own_events,
    process,
    process_names,
    read_merged,
    report,
    span,
    timeline,
    write_series,
    write_trace,
)
from tests.support import every, missing

GPU = CPU.replace("CPU", "GPU")


@pytest.fixture
def merge(tmp_path_factory):
    def run(*inputs, name="out.json", **options):
        out = tmp_path_factory.mktemp("out") / name
        run.result = tb_steptime.merge(inputs, out, **options)
        run.path = out
        return read_merged(out)

    return run


def lane(merged, category):
    return [event for event in merged["traceEvents"] if event.get("cat") == category]


def test_a_device_is_one_process_whatever_its_pid(tmp_path, merge):
    for step, (cpu, gpu) in enumerate([(1, 3), (3, 1)]):
        start = US0 + step * 1000
        events = (
            timeline(start, pid=cpu) + timeline(start, [("g/Conv2D", "Conv2D", 0, 9)], GPU, gpu)[1:]
        )
        write_trace(tmp_path / f"t{step}.json", events)
    merged = merge(tmp_path)
    names = process_names(merged)
    assert Counter(names[e["pid"]] for e in lane(merged, "Op")) == {
        f"{CPU} Compute": 6,
        f"{GPU} Compute": 2,
    }
    assert len(names) == len(set(names.values()))


def test_steps_come_in_time_order_and_no_arrow_joins_two(tmp_path, merge):
    write_series(tmp_path, 12)
    merged = merge(tmp_path)
    assert [event["args"]["step"] for event in lane(merged, "Step")] == list(range(12))
    times = [event["ts"] for event in lane(merged, "Op")]
    assert times == sorted(times)
    assert set(Counter(event["id"] for event in lane(merged, "DataFlow")).values()) == {2}


def test_runs_and_hosts_stay_apart_and_are_labelled(tmp_path, merge):
    for run, start in (("a", US0), ("b", US0 + 1)):
        write_trace(tmp_path / run / "t.json", timeline(start))
    for rank in (0, 1):
        events = [process("python", 7), span("x", US0, 5, 7)]
        write_trace(tmp_path / "c" / f"{rank}.json", events, distributedInfo={"rank": rank})
    assert {
        f"{CPU} Compute [a]",
        f"{CPU} Compute [b]",
        "python [c, rank 0]",
        "python [c, rank 1]",
    } <= set(process_names(merge(tmp_path)).values())


def test_partly_overlapping_spans_move_with_their_arrows(tmp_path, merge):
    arrow = {"ph": "s", "name": "f", "cat": "f", "id": 1, "pid": 1, "tid": 1, "ts": 14}
    write_trace(tmp_path / "t.json", [span("a", 0, 10), span("in", 1, 2), span("b", 5, 10), arrow])
    tids = {event["name"]: event["tid"] for event in own_events(merge(tmp_path))}
    assert tids["a"] == tids["in"] != tids["b"] == tids["f"]


def test_concurrent_calls_get_lanes_of_their_own(tmp_path, merge):
    for call in (0, 1):
        write_trace(tmp_path / f"t{call}.json", timeline(US0 + 50 * call))
    ops = lane(merge(tmp_path), "Op")
    assert (len({e["pid"] for e in ops}), len({e["tid"] for e in ops})) == (1, 6)


def test_the_whole_format_survives(tmp_path, merge):
    def events(at):
        common = {"pid": "browser", "tid": "main", "ts": at, "cat": "c"}
        return [
            {"ph": "B", "name": "b", "sf": 1, "tts": 5, "custom key": [1, {"x": None}], **common},
            {"ph": "X", "name": "x", "dur": 1, "bind_id": "0x1", "flow_out": True, **common},
            {"ph": "E", **common, "ts": at + 2},
            {"ph": "b", "name": "async", "id2": {"global": "0x1"}, **common},
            {"ph": "N", "name": "object", "id": "0xa", "scope": "s", **common},
            {"ph": "C", "name": "counter", "args": {"n": 2**70}, **common},
            {"ph": "i", "name": "instant", "s": "g", **common},
            {"ph": "P", "name": "sample", **common},
        ]

    for n in (0, 1):
        frames = {"1": {"name": f"f{n}", "parent": "2"}, "2": {"name": "main"}}
        header = {
            "stackFrames": frames,
            "samples": [{"sf": "1", "ts": US0 + n}],
            "displayTimeUnit": "ns",
        }
        write_trace(
            tmp_path / f"{n}.json", events(US0 + 100 * n), note=n, metadata={"k": 1}, **header
        )
    merged = merge(tmp_path)
    out = own_events(merged)
    rewritten = ("pid", "tid", "id", "id2", "bind_id", "sf")
    for before, after in zip(events(US0) + events(US0 + 100), out, strict=True):
        assert before.keys() == after.keys()
        assert every(after[key] == value for key, value in before.items() if key not in rewritten)
    for key in ("id", "id2", "bind_id", "sf"):
        assert len({str(event[key]) for event in out if key in event}) == 2
    frames = [merged["stackFrames"][one["sf"]] for one in [*out, *merged["samples"]] if "sf" in one]
    assert [frame["name"] for frame in frames] == ["f0", "f1", "f0", "f1"]
    assert merged["stackFrames"][frames[0]["parent"]] == {"name": "main"}
    assert (merged["displayTimeUnit"], merged["note"], merged["metadata"]["k"]) == ("ns", 0, 1)
    assert merged["metadata"]["steptime"]["pieces"][1]["header"] == {"note": 1}
    assert "browser" in process_names(merged).values()


def test_run_metadata_ops_carry_layer_and_phase_and_saves_get_a_lane(tmp_path, merge):
    log = EventFile(tmp_path)
    log.trace(1, 5)
    log.checkpoint(3.001, 5)
    merged = merge(tmp_path, name="out.json.gz")
    assert [(e["args"]["layer"], e["args"]["phase"]) for e in lane(merged, "Op")] == [
        ("dense", "forward"),
        ("dense", "backward"),
        ("dense", "optimizer"),
    ]
    (save,) = lane(merged, "Save")
    assert (save["dur"], save["args"]["basis"]) == (2_000_000, "bounded")


def test_pack_and_overlay(tmp_path, merge):
    write_series(tmp_path)
    assert [e["ts"] for e in lane(merge(tmp_path, align="pack"), "Step")] == [0, 353, 706]
    merged = merge(tmp_path, align="overlay")
    firsts = [e for e in lane(merged, "Op") if e["ts"] == 0]
    assert [process_names(merged)[e["pid"]] for e in firsts] == [
        f"{CPU} Compute [step {n}]" for n in range(3)
    ]


def test_a_profile_is_cut_at_its_step_markers(tmp_path, merge):
    events = [process("/host:CPU", 1)]
    for step in (7, 8, 9):
        events += [
            span("train", 100 * step, 50, args={"step_num": str(step)}),
            span("a/b:Mul", 100 * step + 1, 5, tid=2),
        ]
    write_trace(tmp_path / "t.json", events)
    assert [e["ts"] for e in own_events(merge(tmp_path, steps="8:"))] == [800, 801, 900, 901]
    assert [e["ts"] for e in own_events(merge(tmp_path, align="overlay"))] == [0, 1] * 3
    assert len(own_events(merge(merge.path))) == 6
    assert report(merge.path)["steps"]["traced"] == 3


def test_selections_say_what_they_left_out(tmp_path, merge):
    write_series(tmp_path, 4)
    merged = merge(tmp_path, steps=(1, 2), min_duration=150e-6)
    assert [event["dur"] for event in own_events(merged)] == [200, 200]  # and no arrow to nowhere
    assert (
        merge.result.warnings
        == merged["metadata"]["steptime"]["notes"]
        == [
            "2 steps outside the selection left out",
            "8 events left out by the filter",
        ]
    )


def test_jq_runs_on_each_event_but_leaves_the_names(tmp_path, merge):
    write_series(tmp_path, 2)
    merged = merge(tmp_path, jq='select(.name == "ApplyAdam") | .name = "update" # why')
    assert [e["name"] for e in merged["traceEvents"] if e["ph"] != "M"] == ["update"] * 2
    assert f"{CPU} Compute" in process_names(merged).values()
    for bad in ("select(", ".dur > 5", 'error("x")'):
        with pytest.raises(tb_steptime.StepTimeError, match="jq filter"):
            merge(tmp_path, jq=bad)


def test_relative_clocks_are_laid_end_to_end_and_offsets_apply(tmp_path, merge):
    for n in (2, 10):
        write_trace(tmp_path / f"t{n}.json", [span(f"op{n}", 0, 100)])
    assert [(e["name"], e["ts"]) for e in own_events(merge(tmp_path))] == [
        ("op2", 0),
        ("op10", 101),
    ]
    assert "end to end" in merge.result.warnings[0]
    assert own_events(merge(tmp_path, offsets={"t10.json": 0.001}))[1]["ts"] == 1101
    with pytest.raises(tb_steptime.StepTimeError, match="matches no host"):
        merge(tmp_path, offsets={"nobody": 1})


@pytest.mark.parametrize("align", ["keep", "pack", "overlay"])
def test_running_it_twice_changes_nothing(tmp_path, align):
    write_series(tmp_path)
    EventFile(tmp_path).trace(1, 1)  # the same trace as timeline_1.json
    out = tmp_path / "all.json"
    assert tb_steptime.merge(tmp_path, out, align=align).spans == 9
    first = out.read_bytes()
    assert tb_steptime.merge(tmp_path / "*", out, align=align).repeats == 4
    assert out.read_bytes() == first


def test_a_packed_merge_can_be_added_to_after_its_sources_are_gone(tmp_path, merge):
    paths = write_series(tmp_path)
    expected = [event["ts"] for event in own_events(merge(tmp_path))]
    tb_steptime.merge(paths[:2], tmp_path / "all.json", align="pack")
    for path in paths[:2]:
        path.unlink()
    with pytest.raises(tb_steptime.StepTimeError, match="would lose events"):
        tb_steptime.merge(tmp_path, tmp_path / "all.json", steps="2:")
    tb_steptime.merge(tmp_path, tmp_path / "all.json")
    merged = read_merged(tmp_path / "all.json")
    assert [event["ts"] for event in own_events(merged)] == expected
    assert len({event["pid"] for event in lane(merged, "Op")}) == 1


def test_the_jq_one_liner_is_undone(tmp_path, merge):
    if not shutil.which("jq"):
        missing("the jq program")
    write_series(tmp_path / "a", 11)
    line = "jq -s '{traceEvents: map(.traceEvents[])}' timeline_* >> ../timeline_all.json"
    subprocess.run(f"{line}; {line}", shell=True, cwd=tmp_path / "a", check=True)
    merged = merge(tmp_path / "timeline_all.json")
    assert [event["ts"] for event in lane(merged, "Step")] == [US0 + n * 10**6 for n in range(11)]
    assert list(Counter(event["id"] for event in lane(merged, "DataFlow")).values()) == [2] * 11


@pytest.mark.parametrize("task", [0, 100_000, 1 << 30])
def test_worker_processes_give_the_same_bytes(task, tmp_path, merge, monkeypatch):
    write_series(tmp_path, 9)
    write_trace(tmp_path / "timeline_9.json", timeline(US0 + 10**7, device=GPU))
    alone = merge(tmp_path)
    monkeypatch.setattr(running, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(running, "_TASK", task)
    assert merge(tmp_path) == alone


def test_a_bad_file_does_not_spoil_the_others_in_its_worker_task(tmp_path, merge, monkeypatch):
    write_series(tmp_path, 9)
    (tmp_path / "timeline_4.json").write_text("")
    alone = merge(tmp_path, skip_bad=True), merge.result.warnings
    monkeypatch.setattr(running, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr("tb_steptime.workers.cores", lambda: 2)
    assert (merge(tmp_path, skip_bad=True), merge.result.warnings) == alone
    assert merge.result.steps == 8
    with pytest.raises(InputError, match=r"timeline_4\.json"):
        merge(tmp_path)


@pytest.mark.parametrize("files", [1, 9])
def test_streams_in_workers_and_small_spool_files_give_the_same_bytes(
    files, tmp_path, merge, monkeypatch
):
    for number in range(files):
        events = [span("a", US0 + 10**6 * number + 3 * at, 2 + at % 5, id=at) for at in range(300)]
        write_trace(tmp_path / f"trace_{number}.json", events)
    monkeypatch.setattr("tb_steptime.formats.chrome.reader.IN_MEMORY", 2000)
    monkeypatch.setattr("tb_steptime.formats.chrome.json_scanner.WINDOW", 2000)
    alone = merge(tmp_path)
    monkeypatch.setattr(running, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(running, "_TASK", 0)
    monkeypatch.setattr("tb_steptime.workers.cores", lambda: 3)
    monkeypatch.setattr(spool, "_FILE_SIZE", 3000)
    assert merge(tmp_path) == alone


def test_a_script_needs_no_main_guard_and_may_have_used_polars(tmp_path):
    write_series(tmp_path / "in")
    (tmp_path / "random.py").write_text("raise SystemExit('imported from the working directory')")
    script = (
        "import polars, tb_steptime, tb_steptime.merger.running as m\n"
        "polars.DataFrame({'a': [1]}).group_by('a').len(); m._WORTH_PROCESSES = m._TASK = 0\n"
        "print(tb_steptime.merge('in', 'out.json').spans)"
    )
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "bin/script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "9\n", done.stderr


def test_bad_files_stop_it_unless_skipped_and_other_files_are_passed_over(tmp_path):
    write_series(tmp_path)
    (tmp_path / "trace_config.json").write_text('{"a": [1]}')
    (tmp_path / "notes.txt").write_text("hello")
    assert len(lane(json.loads(command("merge", tmp_path, "-o", "-")[1]), "Op")) == 9
    (tmp_path / "timeline_3.json").write_text("")
    out = tmp_path / "out.json"
    for inputs, cause in (
        ([tmp_path], "timeline_3.json: is empty"),
        ([tmp_path / "no"], "no: no such file"),
    ):
        status, _, err = command("merge", *inputs, "-o", out)
        assert (status, cause in err, out.exists()) == (2, True, False)
    status, _, err = command("merge", tmp_path, "-o", out, "--skip-bad")
    assert (status, "skipped: is empty" in err, len(lane(read_merged(out), "Op"))) == (0, True, 9)


def test_an_input_is_never_overwritten(tmp_path):
    first, *_ = write_series(tmp_path)
    before = first.read_bytes()
    status, _, err = command("merge", tmp_path, "-o", first)
    assert (status, "is one of the inputs" in err, first.read_bytes()) == (2, True, before)


@pytest.mark.parametrize("room", [100, 2000], ids=["while spooling", "while writing"])
def test_a_full_disk_leaves_the_old_output(tmp_path, room):
    write_series(tmp_path / "in", 5)
    (tmp_path / "out.json").write_text("old")

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    arguments = [
        sys.executable,
        "-B",
        "-m",
        "tb_steptime",
        "merge",
        "in",
        "-o",
        "out.json",
        "--skip-bad",
    ]
    done = subprocess.run(
        arguments, cwd=tmp_path, preexec_fn=fill_disk, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n"), "cannot be written" in done.stderr) == (
        2,
        1,
        True,
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.json"]
    assert (tmp_path / "out.json").read_text() == "old"


def test_an_interrupt_leaves_the_old_output(tmp_path, monkeypatch):
    write_series(tmp_path / "in")
    (tmp_path / "out.json").write_text("old")

    def interrupted(drain, segments):
        raise KeyboardInterrupt

    monkeypatch.setattr("tb_steptime.merger.spool.Drain.read", interrupted)
    assert command("merge", tmp_path / "in", "-o", tmp_path / "out.json")[0] == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.json"]
    assert (tmp_path / "out.json").read_text() == "old"


def test_a_merge_and_a_report_drop_the_same_repeats(tmp_path):
    events = [process("/host:CPU", 1)]
    for step in (7, 8, 9):
        events.append(span("train", 100 * step, 50, args={"step_num": str(step)}))
        events.append(span("a/b:Mul", 100 * step + 1, 5, tid=2))
    copies = tmp_path / "copies"
    copies.mkdir()
    for name in ("one.json", "two.json"):
        tb_steptime.merge(write_trace(tmp_path / "t.json", events), copies / name, align="overlay")
    assert tb_steptime.merge(copies, tmp_path / "all.json").steps == 3
    assert report(copies)["steps"]["traced"] == 3
