"""The table of runs, and runs that change while they are on screen."""

import re
import shutil
import time

import pytest
from playwright.sync_api import expect

from tests.browser import logs
from tests.browser.logs import EPOCH, MS, Log, model
from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.builders import US0, EventFile, command, timeline, write_trace
from tests.support import CORPUS

SWEEP = "sweep/resnet50_imagenet_adamw_cosine_warmup5_wd0.05_mixup0.2_ema0.9999_seed"


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """A directory of 12 runs to which tests add their own."""
    logdir = tmp_path_factory.mktemp("runs")
    logs.write_small(logdir / f"{SWEEP}0")
    logs.write_slower(logdir / f"{SWEEP}1")
    for seed in range(2, 12):
        shutil.copytree(logdir / f"{SWEEP}1", logdir / f"{SWEEP}{seed}")
    with tensorboard("--logdir", logdir) as url:
        yield logdir, url


@pytest.fixture
def open_new(page, server):
    def open_new(name, **view):
        while name not in page.request.get(f"{server[1]}data/plugin/steptime/runs").json()["runs"]:
            page.wait_for_timeout(200)
        page.goto(link(server[1], run=name, **view))
        return Tab(page)

    return open_new


def test_many_runs_open_on_a_table_that_sorts_filters_and_leads_on(page, server):
    page.goto(link(server[1]))
    tab = Tab(page)
    table = tab.region("All runs")
    table.get_by_role("searchbox").fill("sweep")
    rows = table.locator("tbody tr")
    expect(rows).to_have_count(12)
    expect(rows.first).to_contain_text(
        re.compile(r"seed0.*20\.0 ms.*Saves and loads 60%.*first save")
    )
    assert rows.first.locator("th").evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    expect(table).not_to_contain_text("Reading…")

    table.get_by_role("button", name="Median step").click()
    expect(rows.last).to_contain_text("seed0")
    table.get_by_role("searchbox").fill("seed1")
    expect(rows).to_have_count(3)
    table.get_by_role("button", name=f"{SWEEP}11").click()
    expect(tab.row("extra")).to_be_visible()
    expect(tab.root.locator(".run-name")).to_have_text(f"{SWEEP}11")

    tab.root.get_by_role("button", name=re.compile(r"All \d+ runs")).click()
    table.get_by_role("searchbox").fill("")
    rows.filter(has_text="seed0").get_by_role("button", name="Compare").click()
    expect(tab.region("Comparison")).to_contain_text("+50% slower")


def test_a_comparison_follows_its_base(server, open_new):
    logs.write_slower(server[0] / "new")
    base = Log(server[0] / "base")
    base.train(40, model())
    open_new("base").ready()
    median = open_new("new", base="base").region("Comparison").get_by_role("row", name="median")
    expect(median).to_contain_text("20.0 ms")
    base.train(200, model(), step_ns=25 * MS)
    expect(median).to_contain_text("25.0 ms")


def test_the_view_and_its_link_stay_on_their_op_when_earlier_files_arrive(page, server, open_new):
    for step in (5, 6):
        write_trace(server[0] / f"late/timeline_{step}.json", timeline(US0 + step * 10**6))
    tab = open_new("late").ready()
    tab.step_chart.press("ArrowRight")
    tab.root.get_by_label("Search ops").fill("ApplyAdam")
    tab.button("Next match").click()
    expect(page).to_have_url(re.compile("span="))
    shared = page.url

    write_trace(server[0] / "late/timeline_1.json", timeline(US0 + 10**6))
    for _ in range(2):
        expect(tab.span).to_contain_text(re.compile(r"ApplyAdam.*4\.0003\d* s, step 5"))
        expect(tab.selection).to_contain_text("Step 5 ")
        page.goto("about:blank")
        page.goto(shared)


def test_a_link_stays_on_its_job_when_the_directory_is_used_again(page, server, open_new):
    logs.write_small(server[0] / "reused")
    tab = open_new("reused", selection="0.2~0.4").ready()
    expect(page).to_have_url(re.compile("origin="))
    shared = page.url
    page.goto("about:blank")
    again = Log(server[0] / "reused", start=EPOCH + 3_600_000 * MS, pid=2)
    again.train(60, model(), step_ns=40 * MS)
    again.end()
    page.goto(shared)
    expect(tab.root.get_by_label("Run", exact=True)).to_have_value("reused@1")
    expect(tab.selection).to_contain_text("Steps 10–19")


def test_a_run_that_is_starting_says_so(server, open_new):
    log = Log(server[0] / "starting", start=time.time_ns())
    charts = open_new("starting").region("Steps over the run")
    expect(charts).to_contain_text("Waiting for its first step")
    log.train(20, model())
    expect(charts).to_contain_text("20 train steps")


def test_logs_with_only_epoch_summaries_show_epoch_times(server, open_new):
    log = EventFile(server[0] / "epochs/train")
    for epoch, seconds in enumerate([12, 20, 28, 38]):
        log.scalar(seconds, epoch, "epoch_loss")
    expect(open_new("epochs").region("Epoch time")).to_contain_text("median ≈ 9.0 s")


def test_a_click_selects_one_of_100000_steps_and_prefers_a_stall(server, open_new):
    log = Log(server[0] / "long")
    for count, step_ns in ((50_000, MS), (1, 90 * MS), (49_999, MS)):
        log.train(count, [], step_ns)
    log.end()
    tab = open_new("long").ready()
    expect(tab.region("Steps over the run")).to_contain_text("above the axis, up to 90.0 ms")
    tab.page.mouse.click(*tab.point(tab.step_chart, 0.25))
    expect(tab.selection).to_contain_text(re.compile(r"^Step 2[45],\d{3} · 1\.0 ms"))
    tab.page.mouse.click(*tab.point(tab.step_chart, 0.501))
    expect(tab.selection).to_contain_text("Step 50,000 · 90.0 ms")


def test_a_failed_save_says_why_and_a_download_keeps_the_runs_name(server, open_new):
    log = Log(server[0] / "実験 1 & co")
    log.train(40, model())
    log.begin_save()
    log.end_save(100 * MS, calls=2, error="OSError: [Errno 28] No space left on device")
    log.end()
    tab = open_new("実験 1 & co").ready()
    expect(tab.region("Inside the save")).to_contain_text(
        "It failed: OSError: [Errno 28] No space left"
    )
    assert tab.download("Chrome trace .json").suggested_filename == "実験 1 & co.json"


def test_the_table_keeps_its_order_and_marks_a_damaged_run(page, server, open_new):
    logs.write_small(server[0] / "torn/whole")
    logs.write_slower(server[0] / "torn/cut")
    (log,) = (server[0] / "torn/cut/steptime").iterdir()
    log.write_bytes(log.read_bytes()[:-9])
    tab = open_new("torn/cut", runs="true")
    table = tab.region("All runs")
    rows = table.locator("tbody tr")
    table.get_by_role("searchbox").fill("torn")
    table.get_by_role("button", name="Wall clock").click()
    expect(rows).to_contain_text(["torn/whole", re.compile("torn/cut.*Damaged.* at byte")])
    expect(rows.first).not_to_contain_text("Damaged")

    table.get_by_role("button", name="torn/whole").click()
    tab.ready().root.get_by_role("button", name=re.compile(r"All \d+ runs")).click()
    expect(rows.locator("th")).to_have_text(["torn/whole", "torn/cut"])


def test_a_comparison_comes_into_sight_and_outlives_its_base(page, server, open_new):
    logs.write_small(server[0] / "doomed")
    open_new("doomed").ready()
    tab = open_new(f"{SWEEP}1").ready()
    expect(tab.row("extra")).to_be_visible()
    tab.canvas.scroll_into_view_if_needed()
    tab.root.get_by_label("Compare with").select_option("doomed")
    comparison = tab.region("Comparison")
    expect(comparison.get_by_text("slower than")).to_be_in_viewport()

    shutil.rmtree(server[0] / "doomed")
    expect(comparison).to_contain_text("Cannot compare with “doomed”: there is no such run here")
    expect(tab.row("extra")).to_be_visible()
    tab.button("Stop comparing").click()
    expect(comparison).to_have_count(0)
    page.problems[:] = [one for one in page.problems if "404" not in one or "doomed" not in one]


def test_live_shows_from_the_start_and_goes_when_the_recording_ends(server, open_new):
    log = Log(server[0] / "ending", start=time.time_ns() + 3_600_000 * MS)  # it never falls silent
    log.train(40, model())
    live = open_new("ending").ready().root.locator(".live")
    expect(live).to_have_text("Live")
    log.train(40, model())
    log.end()
    expect(live).to_have_count(0, timeout=20_000)


def test_a_notice_names_the_other_job_as_the_list_does(server, open_new):
    for pid in (1, 2):
        log = Log(server[0] / "twice", start=EPOCH + pid * 3_600_000 * MS, pid=pid)
        log.train(40, model())
        log.end()
    for run, other in (("twice", "twice@1"), ("twice@1", "twice")):
        tab = open_new(run).ready()
        expect(tab.region("Notices")).to_contain_text(f"The tab lists it as {other};")
        picker = tab.root.get_by_label("Run", exact=True)
        expect(picker.get_by_role("option", name=other, exact=True)).to_have_count(1)


def test_a_bound_keeps_its_mark_everywhere(server, open_new):
    for name in ("monitored", "estimator"):
        shutil.copytree(CORPUS / "tf1" / name, server[0] / name)
    open_new("estimator").ready()
    tab = open_new("monitored", base="estimator", runs="true").ready()
    bounded = re.compile(r"Saves and loads ≤ [\d.]+%")
    expect(tab.root.get_by_label("Time budget")).to_contain_text(bounded)
    expect(tab.region("All runs").get_by_role("row", name="monitored")).to_contain_text(bounded)
    saves = tab.region("Comparison").get_by_role("row", name="Saves and loads")
    expect(saves.locator(".number")).to_contain_text(["≤", "≤"])
    text = command("compare", server[0] / "estimator", server[0] / "monitored")[1]
    assert [line.count("≤") for line in text.splitlines() if line.startswith("Saves and")] == [2, 2]
