"""Finding runs, following them as they grow, and the cache."""

import os
import shutil

import pytest

import tb_steptime
from tb_steptime.formats import registry
from tb_steptime.formats.io import cache as cache_module
from tb_steptime.formats.io.cache import Cache
from tb_steptime.store import indexer
from tb_steptime.store.library import Library
from tests.builders import EventFile, command, ns, report, rows, write_series
from tests.support import ROOT, every


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STEPTIME_CACHE", str(tmp_path_factory.mktemp("cache")))
    return Cache().directory


@pytest.fixture
def reads(monkeypatch):
    """The stretch of every source that is read."""
    seen, index = [], indexer.index

    def watched(source, *settings):
        seen.append((source.start, source.end))
        return index(source, *settings)

    monkeypatch.setattr(indexer, "index", watched)
    return seen


def traced(directory, steps=3):
    log = EventFile(directory)
    for step in range(1, steps + 1):
        log.trace(step, step)
    return log


def test_what_makes_a_run(tmp_path):
    for directory in (
        "keras/train",
        "keras/validation",
        "keras/steptime",
        "sweep/lr_10",
        "sweep/lr_2",
    ):
        EventFile(tmp_path / directory)
    write_series(tmp_path / "keras/train/plugins/profile/2020")
    write_series(tmp_path / "traces")
    (tmp_path / "keras/checkpoints").mkdir()
    (tmp_path / "keras/checkpoints/a.keras").write_bytes(b"PK metadata.json")
    (tmp_path / "loop").symlink_to(tmp_path)
    runs = tb_steptime.load(tmp_path)
    assert [run.name for run in runs] == ["keras", "sweep/lr_2", "sweep/lr_10", "traces"]
    assert (len(runs[0].steps), len(runs[0].saves)) == (3, 1)
    assert [run.name for run in tb_steptime.load(tmp_path / "sweep/lr_*")] == ["lr_2", "lr_10"]


def test_a_refresh_reads_only_the_new_bytes(tmp_path, cache, reads):
    log = traced(tmp_path)
    library = Library([(None, str(tmp_path))])

    def refresh():
        library.scan()
        library.update([tmp_path.name])
        return library.follower(tmp_path.name).run()

    before = refresh()
    assert refresh() is before
    size = log.path.stat().st_size
    log.trace(4, 4)
    whole = log.path.read_bytes()
    for part in (whole[: size + 5], whole[:-10], whole):  # caught in the middle of a write
        log.path.write_bytes(part)
        run = refresh()
    assert (run.windows["number"].to_list(), run.notices) == ([1, 2, 3, 4], [])
    assert [start for start, _ in reads] == [0, size, size, size]
    assert report(tmp_path)["steps"]["traced"] == 4
    assert len(reads) == 4  # another process finds it all in the cache


def test_a_live_log_keeps_few_parts_and_loses_nothing(tmp_path, cache):
    log, library = EventFile(tmp_path), Library([(None, str(tmp_path))])
    for step in range(200):
        steps = {"kind": ["train"], "name": ["step"], "number": [step], "count": [1], "traced": [0]}
        log.records(step, {"type": "steps", "start": [ns(step)], "duration_ns": [10**8], **steps})
        log.scalar(step, step)
        if step == 100:
            log.trace(step, step)
        library.scan()
        library.update([tmp_path.name])
    follower = library.follower(tmp_path.name)
    assert len(follower._parts[str(log.path)]) < 20
    (whole,) = tb_steptime.load(tmp_path)
    assert (
        follower.run().steps["number"].to_list() == whole.steps["number"].to_list() == [*range(200)]
    )
    assert follower.run().windows["number"].to_list() == [100]


def test_a_cache_that_cannot_be_written_holds_only_its_latest_entries(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache_module, "_MOST_HELD", 10)
    held = cache_module.Cache(str(tmp_path / "file"))
    for name in "abac":
        held.put(name, b"1234")
    assert [held.get(name) for name in "abc"] == [b"1234", None, b"1234"]


def test_a_replaced_file_is_read_again(tmp_path, cache):
    traced(tmp_path)
    assert report(tmp_path)["steps"]["traced"] == 3
    next(tmp_path.iterdir()).unlink()
    log = EventFile(tmp_path)
    for step in range(10, 15):
        log.trace(step, step)
    assert [trace["step"] for trace in report(tmp_path)["traces"]] == list(range(10, 15))


def test_slices_and_workers_give_the_same_tables(tmp_path, cache, monkeypatch):
    traced(tmp_path, 30)
    whole = report(tmp_path)
    shutil.rmtree(cache)
    monkeypatch.setattr(registry, "SLICE", 1000)
    monkeypatch.setattr(indexer, "_WORTH_PROCESSES", 0)
    assert report(tmp_path) == whole
    assert len(list(cache.glob("*.part"))) > 5
    assert report(tmp_path) == whole


@pytest.mark.parametrize("suffix", ["part", "ops", "spans"])
def test_a_damaged_cache_is_rebuilt(tmp_path, cache, suffix):
    traced(tmp_path)
    spans = tb_steptime.load(tmp_path)[0].spans
    (entry,) = cache.glob(f"*.{suffix}")
    entry.write_bytes(entry.read_bytes()[:-9] + b"scribbled")
    assert tb_steptime.load(tmp_path)[0].spans.equals(spans)


def test_the_cache_may_vanish_under_an_open_run(tmp_path, cache):
    log = traced(tmp_path)
    (run,) = tb_steptime.load(tmp_path)
    shutil.rmtree(cache)
    log.trace(9, 9)
    assert len(run.spans) == 9


def test_the_cache_is_bounded_and_spares_other_files(tmp_path, cache, monkeypatch):
    (cache.parent / "mine.txt").write_text("keep")
    monkeypatch.setenv("STEPTIME_CACHE_MB", "0")
    traced(tmp_path)
    assert len(tb_steptime.load(tmp_path)[0].spans) == 9
    assert list(cache.glob("*.part")) == []
    assert (cache.parent / "mine.txt").exists()


def test_nothing_is_written_to_the_logs_and_no_cache_is_needed(tmp_path, monkeypatch):
    log = traced(tmp_path / "logs")
    monkeypatch.setenv("STEPTIME_CACHE", str(log.path / "impossible"))
    os.chmod(log.path.parent, 0o555)
    assert len(tb_steptime.load(log.path.parent)[0].spans) == 9
    assert list(log.path.parent.iterdir()) == [log.path]
    assert command("index", tmp_path / "logs")[0] == 2


def test_index_fills_the_cache(tmp_path, cache, reads):
    write_series(tmp_path)
    assert command("index", tmp_path)[0] == 0
    assert (report(tmp_path)["steps"]["traced"], len(reads)) == (3, 3)


@pytest.mark.parametrize(
    "log",
    sorted(ROOT.glob("tests/recorder/frozen/*/*")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_logs_of_every_format_version_open_whole(log):
    run = report(log)
    assert [notice for notice in run["notices"] if not notice.startswith("recorder: ")] == []
    assert (run["recorded"], run["steps"]["basis"]) == (True, "measured")
    assert {save["basis"] for save in run["saves"]} == {"measured"}
    assert run["steps"]["traced"] > 0
    assert every(trace["op_us"] > 0 for trace in run["traces"])


@pytest.mark.parametrize(
    ("log", "seconds", "median_ms"), [("v1-undated", 3.824, 11.539), ("v1-waits", 2.709, 9.995)]
)
def test_a_profile_without_a_clock_and_waits_keep_their_meaning(log, seconds, median_ms):
    run = report(ROOT / "tests/recorder/frozen" / log)
    assert run["duration_s"] == pytest.approx(seconds, abs=0.001)
    assert run["steps"]["median_s"] * 1000 == pytest.approx(median_ms, abs=0.001)
    assert [trace["step"] for trace in run["traces"]] == [5, 6, 7]


def test_a_trace_of_one_micro_batch_keeps_its_meaning():
    run = report(ROOT / "tests/recorder/frozen/v1-parts/accumulated")
    assert "one micro-batch in 4" in run["layer_steps"]["note"]
    assert (run["steps"]["count"], run["verdict"]["state"]) == (20, "no-fault")


def test_recorded_shapes_keep_their_flops():
    layers = rows(report(ROOT / "tests/recorder/frozen/v1-products/keras"))
    assert layers["net/dense"]["flops"] == 2 * 32 * 8 * 64


def test_recorded_fits_and_owners_keep_their_meaning():
    logs = ROOT / "tests/recorder/frozen/v1-fits"
    assert [fit["steps"] for fit in report(logs / "two-models")["fits"]] == [20, 20]
    for number, width in ((1, 64), (2, 1024)):
        dense = rows(report(logs / "two-models", "--fit", number))["sequential/dense"]
        assert (dense["parameters"], dense["flops"]) == (257 * width, 2 * 64 * 256 * width)

    (restart,) = report(logs / "resumed")["restarts"]
    assert (restart["step"], restart["repeated_steps"]) == (100, 12)
    for number in (1, 2):  # bare variables in a function, and then in eager code
        fit = report(logs / "resumed", "--fit", number)
        assert fit["attributed"] > 0.95
        assert every(rows(fit)[name]["backward_us"] > 0 for name in ("wide", "out"))


def test_pytorchs_and_jaxs_logs_keep_their_meaning():
    torch, jax = (report(ROOT / "tests/recorder/frozen/v1-backends" / n) for n in ("torch", "jax"))
    assert (torch["steps"]["count"], torch["steps"]["batch_size"]) == (20, 2 * 4)
    assert (torch["findings"][0]["id"], torch["findings"][0]["where"]) == (
        "input-bound",
        "padded.py:14",
    )
    assert torch["pipeline"]["wait_us"] == pytest.approx(2 * 4 * 20_000, rel=0.05)
    linear = rows(torch)["net/1"]
    assert (linear["flops"], linear["bytes"]) == (2 * 8 * 16 * 64 * 128, 8 * 16 * 128 * 4)

    dense = rows(jax)["Sequential/layers_0"]
    assert (jax["steps"]["count"], dense["parameters"]) == (20, 257 * 512)
    assert every(row["backward_us"] > 0 for row in (linear, dense))
    assert every(run["saves"][0]["background_s"] > 0 for run in (torch, jax))


def test_a_reading_that_failed_midway_leaves_no_hole(tmp_path, cache, monkeypatch):
    traced(tmp_path, 30)
    monkeypatch.setattr(registry, "SLICE", 1000)
    library = Library([(None, str(tmp_path))])
    library.scan()
    follower = library.follower(tmp_path.name)
    *_, last = follower.pending(library.listings[tmp_path.name][1]).items()
    follower.add(*library.indexer.read(dict([last])))
    library.update([tmp_path.name])
    assert follower.run().windows["number"].to_list() == list(range(1, 31))


def test_a_change_to_code_at_any_depth_gets_a_new_cache(tmp_path, monkeypatch):
    source = tmp_path / "formats/proto/reader.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(indexer, "_PACKAGE", tmp_path)
    versions = set()
    for text in ("old", "new"):
        source.write_text(text)
        versions.add(indexer._code_version.__wrapped__())
    assert len(versions) == 2


def test_recorded_lines_options_and_crashes_keep_their_meaning():
    run = report(ROOT / "tests/recorder/frozen/v1-lines/diagnosed")
    found = {finding["id"]: finding["where"] for finding in run["findings"]}
    assert [found[name] for name in ("crash", "call-setup", "shape-compiles", "slow-dtype")] == [
        f"diagnosed.py:{line}" for line in (16, 15, 11, 7)
    ]
    assert "model.predict(" in next(
        one["text"] for one in run["code"]["lines"] if one["where"] == "diagnosed.py:15"
    )
