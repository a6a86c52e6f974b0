"""Programs keep working: whatever was released is still there. Only add to `released.json`."""

import json
from pathlib import Path

import pytest

from tests.surface import describe

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


@pytest.fixture(scope="module")
def today():
    return describe()


@pytest.mark.parametrize("area", ["python", "commands", "json", "routes"])
def test_nothing_that_was_released_is_gone(today, area):
    assert RELEASED[area]
    assert set(RELEASED[area]) - set(today[area]) == set()
