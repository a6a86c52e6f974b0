import functools

import pytest

from tests.cases.packing import unpack
from tests.cases.project import Trial

pytest.register_assert_rewrite("tests.cases.outcomes")


class Stored:
    """One case's stored logs."""

    def __init__(self, name, folder):
        self.folder = unpack(name, folder)
        self.trial = functools.cache(lambda variant="plain": Trial.at(folder / variant))


@pytest.fixture
def stored(tmp_path_factory):
    return lambda name: Stored(name, tmp_path_factory.mktemp("stored"))
