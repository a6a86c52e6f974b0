"""The Ranks panel."""

import pytest
from playwright.sync_api import expect

from tests.browser.server import tensorboard
from tests.builders import recorded
from tests.ranks import simulated


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    logs = tmp_path_factory.mktemp("ranks")
    simulated.write(logs / "job", 6, lambda rank, step: 0.05 * (rank == 4))
    recorded(logs / "alone", [0.1] * 20)
    with tensorboard("--logdir", logs) as url:
        yield url


def test_the_late_rank_is_one_click_from_its_own_view(visit, url):
    tab = visit(url, run="job")
    ranks, budget = tab.region("Ranks"), tab.root.get_by_label("Time budget")
    expect(budget).to_contain_text("Waiting for another rank")
    expect(ranks.get_by_role("row").nth(1)).to_contain_text("Rank 4")
    heat = ranks.get_by_role("img", name="How late")
    box = heat.bounding_box()
    heat.hover(position={"x": box["width"] / 2, "y": box["height"] * 4.5 / 6})
    expect(tab.tooltip).to_contain_text("Rank 4, step")
    expect(tab.tooltip).to_contain_text(simulated.LINE)

    ranks.get_by_role("button", name="Rank 4").click()
    expect(budget).to_contain_text("Communication")
    expect(budget).not_to_contain_text("Waiting for another rank")
    tab.button("Show all ranks").click()
    expect(budget).to_contain_text("Waiting for another rank")


def test_one_process_has_no_panel(visit, url):
    expect(visit(url, run="alone").region("Ranks")).to_have_count(0)
