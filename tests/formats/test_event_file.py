"""Event files and protobufs: step times, saves, restarts and damage."""

import gzip
import os

import pytest
from google.protobuf import text_format

import tb_steptime
from tests.builders import (
    T0,
    EventFile,
    command,
    ns,
    op_us,
    recorded,
    report,
    rows,
    run_metadata,
    save_records,
)


def test_summaries_give_estimated_step_times(tmp_path):
    log = EventFile(tmp_path)
    for step in range(0, 50, 10):
        log.scalar(1 + step * 0.2, step)
    steps = report(tmp_path)["steps"]
    assert (steps["count"], steps["basis"]) == (41, "estimated")
    assert steps["median_s"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("tag", "value"),
    [
        ("global_step/sec", 8),
        ("step_time", 0.125),
        ("train/step_time_ms", 125),
        ("batch_time", 125),
        ("sec/step", 0.125),
    ],
)
def test_step_time_scalars_beat_the_spacing_of_summaries(tmp_path, tag, value):
    log = EventFile(tmp_path)
    for step in range(1, 20):
        log.scalar(step * 0.2, step)
        log.scalar(step * 0.2, step, tag, value)
    steps = report(tmp_path)["steps"]
    assert (steps["median_s"], steps["basis"]) == (0.125, "measured")


def test_epochs_are_no_steps(tmp_path):
    log = EventFile(tmp_path / "train")
    for epoch in range(5):
        log.scalar(epoch * 60, epoch, "epoch_loss")
    assert report(tmp_path)["steps"]["median_s"] is None


def test_a_restart_repeats_steps_and_keeps_both_traces(tmp_path):
    for start, first in ((0, 0), (100, 5)):
        log = EventFile(tmp_path, f"events.out.tfevents.{T0 + start}.host", start)
        for step in range(first, first + 10):
            log.scalar(start + step - first + 1, step)
        log.trace(start + 8 - first - 0.5, 7)
    run = report(tmp_path)
    assert [trace["step"] for trace in run["traces"]] == [7, 7]
    assert (run["steps"]["count"], run["steps"]["median_s"]) == (15, 1)
    assert [(one["step"], one["repeated_steps"]) for one in run["restarts"]] == [(5, 5)]


def test_tensorflow_2_summaries_carry_run_metadata(tmp_path):
    tensor = {"dtype": "DT_STRING", "string_val": [run_metadata().SerializeToString()]}
    value = {
        "tag": "t",
        "metadata": {"plugin_data": {"plugin_name": "graph_run_metadata"}},
        "tensor": tensor,
    }
    EventFile(tmp_path).add(1, step=3, summary={"value": [value]})
    assert op_us(rows(report(tmp_path))["dense"]) == 350


def test_a_session_log_bounds_its_save(tmp_path):
    log = EventFile(tmp_path)
    log.scalar(1, 10)
    log.checkpoint(3.5, 10)
    (save,) = report(tmp_path)["saves"]
    assert (save["step"], save["start"], save["duration_s"], save["basis"]) == (
        10,
        T0 + 1,
        2.5,
        "bounded",
    )


def test_a_save_before_the_recorders_first_event_counts_once(tmp_path):
    plain = EventFile(tmp_path)
    plain.checkpoint(1.6, 0)
    own = EventFile(tmp_path / "steptime", f"events.out.tfevents.{T0}.host.1.steptime", 2)
    own.records(2, {"type": "process", "start": ns(0.5)}, *save_records(1, 1, 0.5, step=0))
    assert [save["basis"] for save in report(tmp_path)["saves"]] == ["measured"]


@pytest.mark.parametrize(
    ("modified", "basis"), [(4.5, "bounded"), (10**6, "unknown"), (-5, "unknown")]
)
def test_a_files_time_counts_only_within_the_run(tmp_path, modified, basis):
    log = EventFile(tmp_path)
    for step in range(10):
        log.scalar(step, step)
    (tmp_path / "data.h5").write_bytes(b"\x89HDF images")
    (tmp_path / "weights.h5").write_bytes(b"\x89HDF layer_names")
    os.utime(tmp_path / "weights.h5", (0, T0 + modified))
    (save,) = report(tmp_path)["saves"]
    assert save["basis"] == basis
    assert save["duration_s"] == (pytest.approx(0.51) if basis == "bounded" else None)


@pytest.fixture
def traced(tmp_path):
    """An event file with five traces, and the offset of each."""
    log, offsets = EventFile(tmp_path), []
    for step in range(5):
        offsets.append(log.path.stat().st_size)
        log.trace(step + 1, step + 1)
    return log.path, offsets


@pytest.mark.parametrize("into", [0, 9, 40], ids=["length", "checksum", "payload"])
def test_damage_costs_only_its_record(traced, into):
    path, offsets = traced
    data = bytearray(path.read_bytes())
    data[offsets[2] + into] ^= 0xFF
    path.write_bytes(data)
    run = report(path.parent)
    assert [trace["step"] for trace in run["traces"]] == [1, 2, 4, 5]
    (notice,) = run["notices"]
    assert f"damaged at byte {offsets[2]:,}" in notice


def test_half_a_record_or_zeros_in_the_middle(traced):
    path, offsets = traced
    data = path.read_bytes()
    path.write_bytes(
        data[: offsets[1] + 30] + data[offsets[2] : offsets[3]] + bytes(5000) + data[offsets[3] :]
    )
    assert [trace["step"] for trace in report(path)["traces"]] == [1, 3, 4, 5]


def test_a_cut_off_file_gives_its_whole_records(traced):
    path, offsets = traced
    path.write_bytes(path.read_bytes()[:-3])
    result = tb_steptime.merge(path, path.parent / "out.json")
    assert result.steps == 4
    assert f"cut off at byte {offsets[4]:,}" in result.warnings[0]


def test_content_and_not_the_name_tells_the_format(traced):
    path, _ = traced
    path.with_name("log.bin").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert report(path.parent)["steps"]["traced"] == 5


PROTOS = {
    "RunMetadata": run_metadata().SerializeToString(),
    "StepStats": run_metadata().step_stats.SerializeToString(),
    "RunMetadata text": text_format.MessageToString(run_metadata()).encode(),
    "StepStats text": text_format.MessageToString(run_metadata().step_stats).encode(),
    "text in UTF-16": text_format.MessageToString(run_metadata()).encode("utf-16"),
}


@pytest.mark.parametrize("form", PROTOS)
def test_protobufs_whole_and_cut_off(tmp_path, form):
    path = tmp_path / "trace"
    path.write_bytes(PROTOS[form])
    assert op_us(rows(report(path))["dense"]) == 350
    path.write_bytes(PROTOS[form][:-20])
    run = report(path)
    assert op_us(rows(run)["dense"]) == 300
    assert "cut off" in run["notices"][0]


def test_a_newer_format_is_refused_but_a_newer_record_is_not(tmp_path):
    log = recorded(tmp_path, [0.1] * 3, more=[{"type": "from the future"}])
    assert report(tmp_path)["notices"] == []
    log.records(9, {"type": "end", "time": 1}, version=b"2")
    status, _, err = command("report", tmp_path)
    assert status == 2
    assert "upgrade tb-steptime" in err


@pytest.mark.parametrize(
    ("tag", "value"),
    [
        ("eval/steps_per_second", 435),
        ("test/steps_per_second", 435),
        ("val/batch_time", 0.0023),
        ("valid_step_time", 0.0023),
        ("Time/ValLoop/iter_time", 0.0023),
        ("data/batch_time", 0.0023),
        ("train/optimizer_step_time", 0.0023),
    ],
)
def test_only_whole_training_steps_give_the_step_time(tmp_path, tag, value):
    log = EventFile(tmp_path)
    for step in range(10, 200, 10):
        log.scalar(step * 0.0379, step, "train/loss")
        for own in range(3):
            log.scalar(step * 0.0379 + own * 0.0023, step * 3 // 10 + own, "val/loss_step")
        log.scalar(step * 0.0379, step, tag, value)
    steps = report(tmp_path)["steps"]
    assert (steps["median_s"], steps["basis"]) == (pytest.approx(0.0379, rel=1e-3), "estimated")
