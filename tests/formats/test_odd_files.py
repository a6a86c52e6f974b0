"""Copies, and names and strings that nobody would choose."""

import gzip
import json
import os
import random
import shutil
import zlib

import fsspec
import pytest

import tb_steptime
from tb_steptime.formats.io import files, remote
from tb_steptime.formats.io.content import open_content
from tb_steptime.formats.io.reading import Reading, Source
from tests.builders import (
    US0,
    command,
    recorded,
    report,
    rows,
    save_records,
    timed,
    timeline,
    write_series,
    write_trace,
)
from tests.plugin.serving import serve
from tests.support import CORPUS

FORMATS = ("text", "json", "csv", "markdown", "html")
VIEWS = ("overview", "summary", "steps", "layer_series", "layers", "pipeline", "timeline", "code")


def check_everything_answers(logs, output):
    for form in FORMATS:
        assert command("report", logs, "--format", form)[0] == 0
    assert command("report", logs, "--full")[0] == 0
    for name in ("all.json", "all.pftrace"):
        assert command("merge", logs, "-o", output / name)[0] == 0
    get = serve(logs)
    (run,) = get("runs")["runs"]
    for route in (*VIEWS, "trace"):
        assert get(route, run=run)
    assert get("layers", run=run, group="class") and get("timeline", run=run, group="layer")
    assert get("run_table")["rows"][0]["state"] != "failed"
    return get, run


@pytest.mark.parametrize("kind", ["whole", "older", "gzipped"])
def test_a_copy_of_an_event_file_counts_once(tmp_path, kind):
    log = recorded(tmp_path / "run", [0.01] * 30, more=save_records(1, 1.1, 0.005))
    data = log.path.read_bytes()
    if kind == "older":
        log.scalar(2, 30)
    copy = log.path.with_name(log.path.name + (".gz" if kind == "gzipped" else " (1)"))
    copy.write_bytes(gzip.compress(data) if kind == "gzipped" else data)
    run = report(tmp_path / "run")
    assert (len(run["saves"]), run["steps"]["count"]) == (1, 30)
    assert "copy" in run["notices"][0]
    assert tb_steptime.merge(tmp_path / "run", tmp_path / "all.json").saves == 1


@pytest.mark.parametrize("align", ["keep", "pack", "overlay"])
def test_two_copies_of_a_merge_have_the_same_steps_everywhere(tmp_path, align):
    (tmp_path / "copies").mkdir()
    tb_steptime.merge(write_series(tmp_path / "logs"), tmp_path / "copies/a.json", align=align)
    shutil.copy(tmp_path / "copies/a.json", tmp_path / "copies/b.json")
    assert len(report(tmp_path / "copies")["traces"]) == 3
    assert tb_steptime.merge(tmp_path / "copies", tmp_path / "all.json").steps == 3


def test_a_browsers_suffix_is_no_step_number(tmp_path):
    write_trace(tmp_path / "timeline_5 (1).json", timeline())
    assert report(tmp_path)["traces"][0]["step"] == 5


def test_file_names_that_are_not_utf8(tmp_path):
    directory = tmp_path / "logs" / os.fsdecode(b"caf\xe9")
    write_trace(directory / os.fsdecode(b"\xff_timeline_1.json"), timeline())
    assert check_everything_answers(tmp_path / "logs", tmp_path)[1] == r"caf\xe9"


@pytest.mark.parametrize(
    "name",
    ["a/" * 3000 + "Mul", "x" * 300_000 + "/Mul", "\ud800\0\n\x1b[2J/\u202e(", "///", "((/[*+\\"],
    ids=["deep", "long", "control characters", "slashes", "regex"],
)
def test_odd_op_names(tmp_path, name):
    write_trace(tmp_path / "logs/t.json", timeline(US0, [(name, "Mul", 0, 5), ("b/c", name, 6, 1)]))
    get, run = check_everything_answers(tmp_path / "logs", tmp_path)
    assert get("find", run=run, search="mul")["duration"] == pytest.approx(5e-6)
    assert get("op_matches", run=run, search="[*")["total"] <= 2


def test_a_stack_of_a_thousand_frames(tmp_path):
    frames = [[f"f{n}", "train.py", n, True] for n in range(1000)]
    stacks = timed("stacks", 1.1, 0.005, during="save", save=1, stacks=[[frames, 5_000_000]])
    recorded(tmp_path / "logs", [0.01] * 30, more=[*save_records(1, 1.1, 0.005), stacks])
    get, run = check_everything_answers(tmp_path / "logs", tmp_path)
    flame = json.dumps(get("save", run=run, id=0)["flame"])
    assert "f999" in flame and "880 frames left out" in flame


def test_an_onnx_runtime_profile_has_steps_and_ops():
    (file,) = (CORPUS / "onnx").iterdir()
    events, run = json.loads(file.read_text()), report(file)
    calls = [event for event in events if event["name"] == "model_run"]
    nodes = [event for event in events if event["name"].endswith("_kernel_time")]
    assert run["steps"]["count"] == len(calls) > 1
    assert sum(trace["op_us"] for trace in run["traces"]) == sum(node["dur"] for node in nodes)
    assert {row["name"] for row in run["op_types"]} >= {node["args"]["op_name"] for node in nodes}
    assert rows(run) and "tb-steptime record" not in json.dumps(run)


def test_a_remote_listing_keeps_the_host():
    class Hadoop:
        _strip_protocol = staticmethod(lambda url: "/logs")

    url = remote.url_of("hdfs://namenode:8020/logs", Hadoop, "/logs/a/t.json")
    assert url == "hdfs://namenode:8020/logs/a/t.json"


def test_a_remote_file_has_its_time_if_the_driver_knows_it(tmp_path):
    path = write_trace(tmp_path / "run/t.json", timeline(US0))
    os.utime(path, (0, 1_700_000_000))
    (listed,) = files.walk(tmp_path.as_uri(), None)
    assert listed == files.look_up(path.as_uri())
    assert listed.modified == 1_700_000_000 * 10**9
    assert remote.modified(fsspec.AbstractFileSystem(), "t.json") == 0


PACKED = gzip.compress(random.Random(0).randbytes(1 << 20).hex().encode(), 1)


def unpacked(path, data):
    path.write_bytes(data)
    reading = Reading(Source(str(path), "chrome", 0, len(data)))
    with open_content(reading, is_text=False) as stream:
        return stream.read(), reading.warnings


@pytest.mark.parametrize("size", [5, 1000, 700_001, len(PACKED) - 3])
def test_cut_off_gzip_gives_every_byte_that_it_has(tmp_path, size):
    assert unpacked(tmp_path / "t.gz", PACKED[:size]) == (
        zlib.decompressobj(31).decompress(PACKED[:size]),
        [f"the gzip data is cut off at byte {size:,}"],
    )


def test_gzip_may_be_padded_but_not_damaged(tmp_path):
    assert unpacked(tmp_path / "t.gz", PACKED + bytes(512)) == (gzip.decompress(PACKED), [])
    for damaged in (PACKED[:99] + PACKED[199:], PACKED + b"junk"):
        with pytest.raises(tb_steptime.StepTimeError, match=r"t\.gz: damaged gzip data"):
            unpacked(tmp_path / "t.gz", damaged)


@pytest.mark.parametrize("form", ["text", "markdown", "csv", "json"])
def test_no_name_can_break_or_reorder_a_line(tmp_path, form):
    steering = "\u202e\u202a\u2066\u2069\u200f\u061c\u2028\u2029\x85\x9b\x0b"
    name = f"a{steering}层"
    write_trace(tmp_path / name / "t.json", timeline(ops=[(f"{name}/Mul", "Mul", 0, 9)]))
    (tmp_path / name / f"{name}.trace.json").write_text("[{")
    for arguments in (
        ["report", tmp_path],
        ["report", tmp_path, "--full"],
        ["compare", tmp_path, tmp_path],
    ):
        _, out, err = command(*arguments, "--format", form)
        assert not set(steering) & set(out + err)
        assert "u202e" in out and "层" in out and "u202e" in err
    assert name in [row["name"] for row in report(tmp_path)["layers"]]
