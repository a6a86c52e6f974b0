import pytest

from tb_steptime.errors import StepTimeError
from tb_steptime.model.steps import StepRange
from tb_steptime.model.units import duration


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0.00034, "340 µs"),
        (0.0012, "1.2 ms"),
        (0.9999, "1.0 s"),
        (59.99, "1 min 0 s"),
        (468, "7 min 48 s"),
        (7500, "2 h 5 min"),
    ],
)
def test_durations_read_well(seconds, text):
    assert duration(seconds) == text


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
