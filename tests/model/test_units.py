import json
from pathlib import Path

import pytest

from tb_steptime.errors import StepTimeError
from tb_steptime.model import units
from tb_steptime.model.steps import StepRange

CASES = json.loads(Path(__file__).with_name("units.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_numbers_read_as_in_the_tab(name):
    assert [[value, getattr(units, name)(value)] for value, _ in CASES[name]] == CASES[name]


@pytest.mark.parametrize(
    ("text", "ends"),
    [("2:5", (2, 5)), (":5", (None, 5)), ("2:", (2, None)), ("0:0", (0, 0)), ("7", (7, 7))],
)
def test_step_ranges(text, ends):
    assert StepRange.parse(text) == ends


@pytest.mark.parametrize("text", ["", "a:b", "5:2", "1:2:3", "-1:4", "1 2"])
def test_bad_step_ranges(text):
    with pytest.raises(StepTimeError, match="steps"):
        StepRange.parse(text)
