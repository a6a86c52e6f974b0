"""Chrome traces as people have them."""

import gzip
import json
import tracemalloc
from decimal import Decimal

import pytest

import tb_steptime
from tb_steptime.formats.chrome import json_scanner
from tb_steptime.formats.chrome import reader as chrome
from tb_steptime.formats.chrome import spans as chrome_spans
from tb_steptime.formats.io.reading import Limits, Reading, Source
from tests.builders import (
    US0,
    command,
    own_events,
    process,
    read_merged,
    report,
    rows,
    span,
    timeline,
    write_trace,
)

EVENTS = timeline(ops=[("café/MatMul", "MatMul", 0, 100), ("b/Relu", "Relu", 101, 7)])
TEXT = json.dumps({"traceEvents": EVENTS}, indent=2, ensure_ascii=False)
ARRAY = json.dumps(EVENTS)
FORMS = {
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 without a mark": TEXT.encode("utf-16-be"),
    "UTF-32": TEXT.encode("utf-32"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip of UTF-16": gzip.compress(TEXT.encode("utf-16")),
    "gzip in two members": gzip.compress(TEXT[:99].encode()) + gzip.compress(TEXT[99:].encode()),
    "array": ARRAY.encode(),
    "open array": ARRAY[:-1].encode(),
    "open array with a comma": (ARRAY[:-1] + ",\n").encode(),
    "appended twice": (TEXT + "\n").encode("utf-8-sig") * 2,
    "empty last event": json.dumps({"traceEvents": [*EVENTS, {}]}).encode(),
    "numbers as strings": json.dumps(
        [
            {k: str(v) if k in ("ts", "dur", "pid", "tid") else v for k, v in e.items()}
            for e in EVENTS
        ]
    ).encode(),
}


def merged(path, **options):
    out = path.parent / "out" / "merged.json"
    out.parent.mkdir(exist_ok=True)
    result = tb_steptime.merge(path, out, **options)
    return read_merged(out), result


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(tmp_path, form):
    clean, odd = write_trace(tmp_path / "a" / "t.json", EVENTS), tmp_path / "trace é [1].dat"
    odd.write_bytes(FORMS[form])
    output, result = merged(odd)
    assert own_events(output) == own_events(merged(clean)[0])
    assert result.warnings == []
    assert rows(report(odd))["café"]["forward_us"] == 100


@pytest.mark.parametrize("window", [json_scanner.WINDOW, 256])
def test_a_cut_anywhere_gives_the_whole_events_before_it(tmp_path, monkeypatch, window):
    monkeypatch.setattr(json_scanner, "WINDOW", window)
    spans = [
        span('a "},{" \\ é', US0 + 10 * n, 5, args={"x": [{"y": -1.5e3}, {"z": None}]})
        for n in range(4)
    ]
    pieces = [json.dumps(event) for event in spans]
    text, path = '{"traceEvents": [' + ", ".join(pieces) + "]}", tmp_path / "t.json"
    ends = [text.index(piece) + len(piece) for piece in pieces]
    for cut in range(ends[0], len(text)):
        path.write_text(text[:cut])
        _, result = merged(path)
        assert result.spans == sum(end <= cut for end in ends), text[:cut]
        assert "cut off at byte" in result.warnings[0]


def test_cut_off_gzip_gives_what_came_before(tmp_path):
    packed = gzip.compress(json.dumps([span(f"op{n}", n * 7, 3) for n in range(5000)]).encode())
    (tmp_path / "t.json.gz").write_bytes(packed[: len(packed) // 2])
    _, result = merged(tmp_path / "t.json.gz")
    assert 1500 < result.spans < 5000
    assert "cut off" in result.warnings[0]


def test_a_capture_too_large_for_memory_gives_the_same(tmp_path, monkeypatch):
    events = [span(f"op{n}", US0 + 10 * n, 15, args={"n": n}) for n in range(300)]
    path = write_trace(tmp_path / "t.json", events)
    whole = own_events(merged(path)[0])
    monkeypatch.setattr(chrome, "IN_MEMORY", 2000)
    monkeypatch.setattr(json_scanner, "WINDOW", 1000)
    assert own_events(merged(path)[0]) == whole


def kineto_steps(path, count):
    events = []
    for step in range(count):
        start = 100 * step
        events.append(span(f"ProfilerStep#{step}", start, 90.5, cat="user_annotation"))
        events += [span("aten::mm", start + 10 * n, 7.25, cat="cpu_op") for n in range(8)]
        arrow = {"cat": "fwdbwd", "name": "fwdbwd", "pid": 1, "tid": 1, "id": step}
        events.append(arrow | {"ph": "s", "ts": start})
        events.append(arrow | {"ph": "f", "ts": start + 10, "bp": "e"})
    events.append(process("python", 1))  # many versions write the names last
    return write_trace(path, events, baseTimeNanoseconds=US0 * 1000)


def test_a_large_capture_has_the_same_steps_and_is_decoded_only_once(tmp_path, monkeypatch):
    path = kineto_steps(tmp_path / "t.json", 40)
    whole, result = merged(path)
    assert result.steps == 40
    monkeypatch.setattr(chrome, "IN_MEMORY", 2000)
    monkeypatch.setattr(json_scanner, "WINDOW", 1000)
    read_again, parse = [], chrome.parse

    def counting(text, **options):
        read_again.append(text)
        return parse(text, **options)

    monkeypatch.setattr(chrome, "parse", counting)
    assert merged(path)[0] == whole
    assert report(path)["steps"]["traced"] == 40
    assert read_again == []


@pytest.mark.parametrize("remembered", [0, 20_000])
def test_ops_that_recur_in_later_batches_keep_their_own_facts(tmp_path, monkeypatch, remembered):
    events = []
    for step in range(20):
        start = 1000 * step
        events.append(span(f"ProfilerStep#{step}", start, 900, cat="user_annotation"))
        for n in range(6):
            size = 2 + (step + n) % 3
            args = {"Input Dims": [[size, size], [size, size]], "External id": 6 * step + n}
            name = "aten::mm" if (step + n) % 4 else "aten::add"
            op = span(name, start + 100 * n, 10 + n, cat="cpu_op", args=args)
            events.append(op | {"tid": 1 + (step + n) % 5 // 4})
    whole = report(write_trace(tmp_path / "a" / "t.json", events))
    monkeypatch.setattr(chrome, "IN_MEMORY", 2000)
    monkeypatch.setattr(json_scanner, "WINDOW", 1000)
    monkeypatch.setattr(chrome_spans, "_MOST_REMEMBERED", remembered)
    in_batches = report(write_trace(tmp_path / "b" / "t.json", events))
    assert len(rows(whole)) > 0
    assert rows(in_batches) == rows(whole)


def test_python_and_kineto_extensions_are_mended(tmp_path):
    path = tmp_path / "t.json"
    path.write_text('[{"ph":"X","name":"a\tb","ts":1,"dur":2,"pid":1,"tid":1,"args":{"v":NaN}}]')
    (event,) = own_events(merged(path)[0])
    assert (event["name"], event["args"]) == ("a\tb", {"v": "NaN"})


def test_epoch_times_keep_their_nanoseconds(tmp_path):
    path = tmp_path / "t.json"
    path.write_text(f'[{{"ph":"X","name":"a","ts":{US0 + 5}.123,"dur":0.001,"pid":1,"tid":1}}]')
    output, _ = merged(path)
    (event,) = own_events(output)
    assert (event["ts"], event["dur"]) == (Decimal("0.123"), Decimal("0.001"))
    assert output["metadata"]["steptime"]["origin_ns"] == (US0 + 5) * 1000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"[", "no events"),
        (b"hello", "is not a trace"),
        (b'{"a": 1}', "has no traceEvents"),
        (b"[1, 2]", "bad trace event"),
        (b'[{"ph":"X","ts":"soon"}]', "'soon', not a number"),
        (b'{"traceEvents":[{"ph": oops oops oops}]}', "invalid JSON at byte 23"),
        (b'[{"ph":"X","args":' + b"[" * 50_000 + b"]" * 50_000 + b"}]", "nests deeper"),
        (gzip.compress(b'[{"ph":"X"},' + b" " * (64 << 20)), "--limit ratio=N"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_with_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    status, _, err = command("merge", tmp_path / "bad.json", "-o", tmp_path / "out.json")
    assert (status, err.count("\n")) == (2, 1)
    assert "bad.json" in err
    assert cause in err
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]


def test_limits_can_be_raised(tmp_path):
    packed, deep = tmp_path / "a.json.gz", tmp_path / "b.json"
    packed.write_bytes(gzip.compress(json.dumps([span("a", 0, 1)]).encode() + b" " * (64 << 20)))
    assert merged(packed, limits={"ratio": 2000})[1].spans == 1
    deep.write_text('[{"ph":"X","ts":0,"dur":1,"args":{"a":' + "[" * 800 + "]" * 800 + "}}]")
    assert tb_steptime.merge(deep, tmp_path / "out.json").spans == 1


@pytest.mark.parametrize("window", [json_scanner.WINDOW, 64])
def test_a_byte_that_is_not_utf8_spoils_only_its_own_name(tmp_path, monkeypatch, window):
    monkeypatch.setattr(json_scanner, "WINDOW", window)
    events = [span("卷积层", 0, 1), span("BAD", 2, 1, args={"of": "é"}), span("naïve", 4, 1)]
    text = json.dumps(events, ensure_ascii=False).encode().replace(b"BAD", b"caf\xe9")
    (tmp_path / "t.json").write_bytes(text)
    found = own_events(merged(tmp_path / "t.json")[0])
    assert [event["name"] for event in found] == ["卷积层", "caf\ufffd", "naïve"]
    assert found[1]["args"]["of"] == "é"


@pytest.mark.parametrize("place", ["first", "last", "header"])
@pytest.mark.parametrize(
    "filler", ["x", '\\"]}', [[1], {"a": "]"}]], ids=["text", "escapes", "list"]
)
def test_the_limit_on_an_event_is_exact(tmp_path, place, filler):
    def status(size):
        large = filler * (size // (len(json.dumps(filler * 2)) - len(json.dumps(filler))))
        events = [span("a", 0, 1), span("b", 2, 1)]
        if place != "header":
            events[0 if place == "first" else 1]["args"] = {"large": large}
        document = {"other": large if place == "header" else 0, "traceEvents": events}
        (tmp_path / "t.json").write_text(json.dumps(document))
        return command("report", tmp_path / "t.json", "--limit", "record_mb=1")

    assert status((1 << 20) - 200)[0] == 0
    code, _, err = status((1 << 20) + 200)
    assert code == 2 and "t.json: a JSON value is larger than 1 MB" in err


def test_an_event_over_the_limit_is_never_held_in_memory(tmp_path):
    path = write_trace(tmp_path / "t.json", [span("x" * (70 << 20), 0, 1)])
    reading = Reading(Source(str(path), "chrome", 0, path.stat().st_size), Limits(record_mb=64))
    tracemalloc.start()
    try:
        with (
            pytest.raises(tb_steptime.StepTimeError, match="larger than 64 MB"),
            path.open("rb") as stream,
        ):
            list(chrome.read(stream, reading))
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()
