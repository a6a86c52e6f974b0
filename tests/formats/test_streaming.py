"""A large capture is used while it is being read, whatever its later events turn out to be."""

import json
import random
import tracemalloc
from decimal import Decimal

import pytest

import tb_steptime
from tb_steptime.formats.chrome import json_scanner, reader
from tb_steptime.merger.jobs import SHELF
from tests.builders import US0, own_events, process, read_merged, report, span, write_trace

SPANS = [span(f"op{n % 7}", US0 + 10 * n, 5, id=n) for n in range(100)]
THREAD = {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "late"}}
LATE = {
    "process": [span("other", US0 + 2000, 5, pid=0), span("named", US0 + 2000, 5, "GPU", "main")],
    "names": [process("/host:CPU", 1), THREAD],
    "dialect": [span("aten::mm", US0 + 2000, 5, cat="cpu_op")],
    "marker": [span("train", US0 + 500 * n, 490, tid=2, args={"step_num": n}) for n in (0, 1)],
    "frame": [span("sampled", US0 + 2000, 5, sf=1)],
    "owner of a spare lane": [span("other", US0 + 2000, 5, tid=1 + SHELF)],
    "wild time": [span("wild", 5, 1)],
    "fraction": [span("short", US0 + 2000.5, 5)],
}


@pytest.mark.parametrize("late", LATE)
def test_a_stream_gives_what_a_capture_in_memory_does(late, tmp_path, monkeypatch):
    events = [span("overlapping", US0 + 3, 5), *SPANS, *LATE[late]]
    path = tmp_path / "trace_7.json"
    path.write_text(json.dumps({"traceEvents": events, "host_name": "last"}))

    def results(name):
        monkeypatch.setenv("STEPTIME_CACHE", str(tmp_path / f"cache {name}"))
        tb_steptime.merge(path, tmp_path / name)
        spans = tb_steptime.load(path)[0].spans.rows()
        return read_merged(tmp_path / name), report(path), spans

    whole = results("whole.json")
    monkeypatch.setattr(reader, "IN_MEMORY", 2000)
    monkeypatch.setattr(json_scanner, "WINDOW", 1000)
    assert results("streamed.json") == whole


@pytest.mark.parametrize("base", [0, 2**42, 2**43 - 10**6, 2**43 - 500, US0])
@pytest.mark.parametrize("shift", [0, 1, 10**6])
def test_every_nanosecond_is_kept(base, shift, tmp_path):
    dice = random.Random(base)
    starts = [1000 * (base + 2 * n) + dice.randrange(1000) for n in range(500)]
    events = (f'{{"ph":"X","name":"a","ts":{Decimal(ns) / 1000},"dur":0.007}}' for ns in starts)
    path, out = tmp_path / "t.json", tmp_path / "out.json"
    path.write_text(f"[{','.join(events)}]")
    tb_steptime.merge(path, out, offsets={"t.json": shift / 1e9})
    merged = read_merged(out)
    clock = merged["metadata"]["steptime"]["pieces"][0]["clock"]
    assert [event["ts"] * 1000 + clock - shift for event in own_events(merged)] == starts
    spans = tb_steptime.load(path)[0].spans.sort("start_ns")
    assert (spans["start_ns"] - spans["start_ns"][0]).to_list() == [ns - starts[0] for ns in starts]
    assert set(spans["duration_ns"]) == {7}


def test_memory_does_not_grow_with_a_capture(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "IN_MEMORY", 1 << 17)
    monkeypatch.setattr(json_scanner, "WINDOW", 1 << 17)

    def peak(count):
        events = [span("a", US0 + 10 * n, 5, id=n, args={"text": "x" * 2000}) for n in range(count)]
        events[::50] = [THREAD] * (count // 50)
        path = write_trace(tmp_path / f"{count}.json", events)
        tracemalloc.start()
        try:
            tb_steptime.merge(path, tmp_path / "out.json")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(500) * 1.5 > peak(5000) < 2 << 20
