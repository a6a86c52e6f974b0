"""The slow stage of real `tf.data` pipelines, with its function and its time."""

from pathlib import Path

import pytest

from tests.builders import report
from tests.recorder.harness import line_of, recorded

pytestmark = pytest.mark.long

SCRIPT = Path(__file__).parent / "scripts/pipelines.py"


@pytest.mark.parametrize(
    ("pipeline", "function", "ms"),
    [
        ("edge", "slow", 30),
        ("wide", "serial", 10),
        ("interleave", "slow", 30),
        ("generator", "generate", 30),
    ],
)
def test_the_bottleneck(tmp_path, pipeline, function, ms):
    recorded(tmp_path, "tf2", SCRIPT, pipeline)
    whole = report(tmp_path, "--steps", "20:")  # after Python has collected the garbage of start-up
    (stage,) = [stage for stage in whole["pipeline"]["stages"] if stage["bottleneck"]]
    assert (stage["function"], stage["where"]) == (function, line_of(SCRIPT, f"def {function}("))
    assert ms * 900 < stage["own_us"] < ms * 1000 + 4500  # a sleep overruns on a busy machine

    names = {stage["id"]: stage["function"] for stage in whole["pipeline"]["stages"]}
    for trace in whole["traces"][:6]:
        single = report(tmp_path, "--steps", f"{trace['step']}:{trace['step']}")["pipeline"]
        assert {
            stage["id"]: stage["function"] for stage in single["stages"]
        }.items() <= names.items()
