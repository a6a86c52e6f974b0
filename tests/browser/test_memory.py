"""The Memory panel."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.server import tensorboard
from tests.builders import recorded
from tests.support import CORPUS, ROOT


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    logs = tmp_path_factory.mktemp("memory")
    shutil.copytree(ROOT / "tests/recorder/frozen/v1-memory/ran_out", logs / "ran_out")
    shutil.copytree(CORPUS / "tf1/keras_healthy", logs / "session")
    recorded(logs / "untraced", [0.1] * 20)
    with tensorboard("--logdir", logs) as url:
        yield url


def test_a_step_is_stacked_by_kind_with_its_peak_and_its_layers(visit, url):
    tab = visit(url, run="session")
    panel = tab.region("Memory")
    expect(panel).to_contain_text("52.0 MB at the peak, in the backward phase of conv2d_1")
    expect(panel.get_by_role("row").first).to_contain_text("conv_wide29.0 MB")
    expect(tab.row("conv_wide")).to_contain_text("29.0 MB")
    curve = panel.get_by_role("img", name="Memory through the step")
    expect(curve).to_contain_text("peak, 52.0 MB")
    expect(curve).to_contain_text(re.compile("forward.*backward"))
    backward = curve.get_by_text("backward").bounding_box()["x"]
    assert backward < curve.locator(".memory-peak").bounding_box()["x"]
    curve.hover()
    expect(tab.tooltip).to_contain_text("Optimizer456 kB")


def test_a_failure_leads_to_its_cures(visit, url):
    tab = visit(url, run="ran_out")
    tab.root.get_by_role("button", name="Tensors held").click()
    expect(tab.region("Memory")).to_be_in_viewport()
    cures = tab.region("Memory").get_by_label("Cures").get_by_role("listitem")
    expect(cures).to_contain_text(["torch.no_grad()", "Evaluate in batches of"])


def test_without_allocations_there_is_no_panel(visit, url):
    expect(visit(url, run="untraced").region("Memory")).to_have_count(0)
