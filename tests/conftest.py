import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["STEPTIME_CACHE"] = str(tmp_path_factory.mktemp("cache"))
