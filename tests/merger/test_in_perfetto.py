"""Perfetto's own engine finds everything in both output formats."""

import pytest

import tb_steptime
from tests.builders import own_events, read_merged
from tests.perfetto_engine import summary
from tests.support import CORPUS, ROOT, shared


def check(inputs, directory, paired=True, **options):
    for name in ("out.json", "out.pftrace"):
        tb_steptime.merge(inputs, directory / name, **options)
    merged = read_merged(directory / "out.json")
    as_json, as_proto = summary(directory / "out.json"), summary(directory / "out.pftrace")
    assert as_json["slices"] == sum(event["ph"] in "XBi" for event in merged["traceEvents"])
    assert as_json["errors"] == as_proto["errors"] == {}
    for count in ("slices", "total_ns", "flows"):
        assert as_proto[count] == as_json[count]
    if paired:
        assert as_json["flows"] == sum(event["ph"] == "s" for event in own_events(merged))
    longest = max(event["dur"] for event in merged["traceEvents"] if event.get("cat") == "Step")
    assert (as_json["longest_flow_ns"] or 0) <= longest * 1000


@pytest.mark.long
def test_the_demo(tmp_path):
    check(ROOT / "demo_logs", tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("path", "align"),
    [
        ("tf1", "keep"),
        ("tf1", "pack"),
        ("tf1", "overlay"),
        ("tf2/input_bound", "overlay"),
        ("public/tf1-timeline", "keep"),
        ("public/runmetadata", "keep"),
        ("public/xplane", "keep"),
        ("public/tf2-trace", "keep"),
        ("public/legacy-trace", "keep"),
        ("public/chrome/invalid-x-nesting.json", "keep"),
        ("public/horovod/small.json", "keep"),
    ],
)
def test_the_corpus(tmp_path, path, align):
    check(
        shared("corpus") / path if path.startswith("public") else CORPUS / path,
        tmp_path,
        align=align,
    )


@pytest.mark.long
def test_kineto_whose_flows_may_lack_an_end(tmp_path):
    check(shared("corpus/public/kineto"), tmp_path, paired=False, align="pack")
