import os
import sys

import pytest

from tests.stacks.installing import Installations
from tests.support import ROOT, run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a recording or an installation run in the same process."""
    for item in items:
        if "installed" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.callspec.params["stack"]))
        elif "stored" not in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["STEPTIME_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from the sdist, with no Node to be found."""
    home = tmp_path_factory.mktemp("build")
    run(sys.executable, "-m", "build", "--sdist", "-o", home, ROOT, cwd=home)
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", next(home.glob("*.tar.gz"))]
    run(*pip, cwd=home, env=os.environ | {"PATH": str(home)})
    return next(home.glob("*.whl"))


@pytest.fixture(scope="session")
def installed(wheel):
    """Gives a copy of a stack with the wheel installed in it, made once."""
    with Installations(wheel) as installations:
        yield installations.of
