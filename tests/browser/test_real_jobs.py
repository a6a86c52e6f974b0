"""The tab on real training processes, and on an object store."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import logs
from tests.browser.server import tensorboard
from tests.recorder.harness import RECORD, line_of
from tests.store.test_beyond_one_machine import bucket  # noqa: F401 (a fixture)
from tests.support import interpreter

SCRIPT = Path(__file__).parent / "scripts/tied.py"


@pytest.mark.long
def test_a_live_pytorch_job_with_tied_weights_workers_and_every_state_of_a_save(visit, tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    (tmp_path / "logs").mkdir()
    record = [*RECORD, "--logdir", "logs", "--trace-every", "10", "--"]
    command = [*record, interpreter("torch"), SCRIPT.name]
    with (
        subprocess.Popen(
            command, cwd=tmp_path, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        ) as job,
        tensorboard("--logdir", tmp_path / "logs") as url,
    ):
        try:
            tab = visit(url, side="saves")
            check_the_saves(tab, job)
            check_the_weights_and_the_workers(tab)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
        job.wait()
        expect(tab.root.locator(".live")).to_have_count(0)
        tab.side.get_by_role("tab", name="Saves").click()
        expect(tab.side.get_by_role("row").last).to_contain_text(re.compile("≥ .*unfinished"))
        tab.page.goto("about:blank")


def check_the_saves(tab, job):
    saves, inside = tab.side.get_by_role("row", name="Save at"), tab.region("Inside the save")
    expect(saves).to_contain_text([re.compile(r"\+ \d"), "failed", re.compile("≥ .*in progress")])
    expect(tab.root.locator(".live")).to_contain_text("Saving for")
    expect(inside).to_contain_text("first.pt")
    expect(inside.get_by_role("button", name="__reduce__")).to_be_visible()
    job.stdin.write(b"\n")
    expect(saves).to_contain_text(["step 19", "step 39", "measured", "in progress"])
    saves.nth(0).click()
    expect(inside).to_contain_text(re.compile("blocked for .*went on for .* in the background"))
    saves.nth(1).click()
    expect(inside).to_contain_text("It failed: RuntimeError")


def check_the_weights_and_the_workers(tab):
    tab.button("Size").click()
    for layer, parameters in (("net", "33,056"), ("embed", "32,000"), ("head", "–")):
        expect(tab.row(layer).get_by_role("gridcell").nth(2)).to_have_text(parameters)
    expect(tab.row("head")).to_contain_text("2.0 MFLOP")

    tab.side.get_by_role("tab", name="Input pipeline").click()
    bottleneck = tab.side.get_by_role("row").filter(has_text="Bottleneck")
    expect(bottleneck).to_contain_text(line_of(SCRIPT, "# reads"))


def test_a_real_job_leads_from_its_verdict_to_the_late_ranks_own_line(visit, demo_url):
    tab = visit(demo_url, run="late_rank")
    fault = tab.findings.locator(".finding-fault").first
    expect(fault).to_contain_text("Rank 2 comes late")
    where = fault.locator(".finding-facts code").text_content()
    fault.get_by_title("Show the evidence").click()
    ranks = tab.region("Ranks")
    expect(ranks).to_be_in_viewport()
    expect(tab.lanes).to_contain_text(re.compile("rank 0.*rank 1.*rank 2"))

    ranks.get_by_role("button", name="Rank 2").click()
    expect(tab.region("Your code").get_by_role("row").nth(1)).to_contain_text(where)
    expect(tab.lanes).to_contain_text("rank 2")
    expect(tab.lanes).not_to_contain_text("rank 0")


def test_a_run_on_an_object_store_shows_and_grows(visit, tmp_path, monkeypatch, bucket):  # noqa: F811
    files, _ = bucket
    monkeypatch.setenv("S3_ENDPOINT", os.environ["AWS_ENDPOINT_URL"])  # TensorBoard's own reader
    log = logs.Log(tmp_path / "run")
    key = f"logs/all/run/steptime/{log.path.name}"
    log.train(40, logs.model())
    files.put_file(str(log.path), key)
    # TensorBoard's fast loader knows no S3.
    with tensorboard("--logdir", "s3://logs/all", "--load_fast", "false") as url:
        tab = visit(url, run="run")
        expect(tab.row("conv")).to_contain_text("10.5 ms")
        log.train(40, logs.model())
        files.put_file(str(log.path), key)
        expect(tab.region("Steps over the run")).to_contain_text("80 train steps, 4 traced")
        assert tab.download("Chrome trace .json").path().read_text().count('"cat":"Step"') == 4
        tab.page.goto("about:blank")
