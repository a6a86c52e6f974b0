"""Damage is never passed over in silence."""

import json
import re
import tracemalloc

import pytest

import tb_steptime
from tb_steptime.formats.chrome import json_scanner
from tb_steptime.formats.chrome.strict_json import to_strict
from tests.builders import (
    US0,
    EventFile,
    command,
    own_events,
    read_merged,
    report,
    span,
    write_series,
)

EVENTS = [span(f"op{n}", US0 + 10 * n, 5, args={"note": "a } in ] text"}) for n in range(200)]


def merged(tmp_path, content):
    (tmp_path / "in.json").write_bytes(content)
    result = tb_steptime.merge(tmp_path / "in.json", tmp_path / "out.json")
    names = {event["name"] for event in own_events(read_merged(tmp_path / "out.json"))}
    return {event["name"] for event in EVENTS} - names, " ".join(result.warnings)


def offset_of_damage(tmp_path, content):
    with pytest.raises(tb_steptime.StepTimeError, match=r"in\.json: .* at byte") as caught:
        merged(tmp_path, content)
    assert not (tmp_path / "out.json").exists()
    return int(re.search(r"at byte ([0-9,]+)", str(caught.value))[1].replace(",", ""))


@pytest.mark.parametrize("window", [json_scanner.WINDOW, 1000])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("junk", [b"oops", b"\0\0\0", b'"', b"]}", b"{{["])
def test_damaged_json_is_an_error_with_its_offset(tmp_path, monkeypatch, window, indent, junk):
    monkeypatch.setattr(json_scanner, "WINDOW", window)
    content = json.dumps({"traceEvents": EVENTS}, indent=indent).encode()
    at = content.index(b'"op77"') + len(b'"op77"')
    assert offset_of_damage(tmp_path, content[:at] + junk + content[at:]) == at


def test_a_lost_disk_block_is_found_wherever_it_lies(tmp_path):
    content = json.dumps({"traceEvents": EVENTS}).encode()
    first, second, last = (content.index(json.dumps(EVENTS[n]).encode()) for n in (50, 51, 90))
    for at in range(first, second):  # it ends at the same place in a later event
        size = last - first
        damaged = content[:at] + bytes(size) + content[at + size :]
        assert first - 2 <= offset_of_damage(tmp_path, damaged) <= at


def test_zeros_after_a_cut_are_no_damage(tmp_path):
    content = json.dumps({"traceEvents": EVENTS}).encode()
    lost, warning = merged(tmp_path, content[: content.index(b"op199")] + bytes(4096))
    assert (lost, "cut off at byte" in warning) == ({"op199"}, True)


def test_a_damaged_file_does_not_stop_the_others_in_its_directory(tmp_path):
    _, second, _ = write_series(tmp_path)
    second.write_bytes(second.read_bytes().replace(b'"dur"', b'"dur"?'))
    run = report(tmp_path)
    assert [trace["step"] for trace in run["traces"]] == [0, 2]
    assert re.search(rf"{second.name}.*invalid JSON at byte", " ".join(run["notices"]))
    assert tb_steptime.merge(tmp_path, tmp_path / "all.json", skip_bad=True).steps == 2


def test_a_damaged_record_of_an_event_file_is_counted(tmp_path):
    log = EventFile(tmp_path)
    for step in range(10):
        log.trace(step + 1, step)
    log.path.write_bytes(log.path.read_bytes().replace(b"step4", b"stepX"))
    run = report(tmp_path)
    assert len(run["traces"]) == 9
    assert "1 record lost" in run["notices"][0]


def test_garbage_is_not_said_to_have_been_read(tmp_path):
    (tmp_path / "events.out.tfevents.1.host").write_bytes(bytes(range(256)) * 8)
    status, _, err = command("report", tmp_path / "events.out.tfevents.1.host")
    assert (status, "were read" in err, "events.out.tfevents.1.host" in err) == (2, False, True)


def test_an_event_with_a_wild_time_is_named(tmp_path):
    content = json.dumps([*EVENTS, span("wild", 5, 1)]).encode()
    assert "wild" in merged(tmp_path, content)[1]


def test_a_long_string_takes_little_more_memory_than_its_size():
    text = b'{"a": "' + b"x\\n" * 2_000_000 + b'", "b": NaN}'
    tracemalloc.start()
    strict = to_strict(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert strict.endswith(b'"b": "NaN"}') and peak < 6 * len(text)
