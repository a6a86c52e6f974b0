"""How a run ended, in the tab."""

from playwright.sync_api import expect

from tests.analysis.test_endings import BAD, STEPS, notice, write
from tests.browser.server import tensorboard
from tests.builders import line_samples, recorded

CASES = ["another rank raises", "stuck, then SIGTERM", "the recording stops", "no training step"]


def test_the_tab_says_what_happened(visit, tmp_path):
    for number, case in enumerate(CASES):
        write(tmp_path / f"run{number}", BAD[case][0])
    slow = [line_samples(1, 30, ("gap", 27, "t.py:2", "python")), notice("recording has stopped")]
    recorded(tmp_path / "slow", STEPS, [0.9] * 30, slow)
    write(tmp_path / "hung", BAD["a worker hangs"][0])
    with tensorboard("--logdir", tmp_path) as url:
        for number, case in enumerate(CASES):
            tab = visit(url, run=f"run{number}")
            expect(tab.findings).to_contain_text(BAD[case][2].replace("`", ""))
            expect(tab.findings).not_to_contain_text("No fault")
            tab.page.goto("about:blank")
        tab = visit(url, run="hung")
        expect(tab.findings.get_by_text("data.py:4 in read")).to_be_visible()
        tab.page.goto("about:blank")
        tab = visit(url, run="slow")
        expect(tab.findings).to_contain_text("The recording stopped after step 29")
        expect(tab.findings).to_contain_text("t.py:2")
        tab.page.goto("about:blank")
