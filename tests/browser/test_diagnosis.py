"""Your code, the verdict and the patch, in the tab."""

from playwright.sync_api import expect

from tests.analysis.test_code import nested_calls
from tests.browser.server import tensorboard
from tests.builders import command
from tests.cli.test_fix import SOURCE, project


def test_your_code_follows_the_selection(visit, demo_url):
    tab = visit(demo_url, run="fine_tuning")
    code = tab.region("Your code")
    expect(code.get_by_role("row", name="import keras")).to_contain_text("Importing")
    tab.root.get_by_label("Epoch").select_option(index=4)
    expect(code).to_contain_text("The selection")
    expect(code.get_by_role("row").nth(1)).to_contain_text("Training: running ops")
    expect(code.get_by_role("row", name="import keras")).to_have_count(0)


def test_too_little_is_not_called_no_fault(visit, demo_url):
    tab = visit(demo_url, run="gpflow_timelines")
    expect(tab.findings).to_contain_text("Too little is logged to judge")
    tab.findings.get_by_role("button", name="could not run").click()
    expect(tab.findings).to_contain_text("graph-growth")


def test_the_tab_shows_the_changed_lines_until_the_file_changes(visit, tmp_path):
    script, logs = project(tmp_path)
    with tensorboard("--logdir", logs) as url:
        tab = visit(url)
        tab.findings.get_by_role("button", name="Fix").click()
        expect(tab.findings.locator("pre")).to_have_text(
            [
                "@@ train.py:3 @@ - q = net.predict(row, verbose=0) "
                "+ q = net.predict_on_batch(row)",
                f"tb-steptime fix {logs}",
            ]
        )

        script.write_text(SOURCE + "token = 1\n")
        for _ in range(2):
            tab.findings.get_by_role("button", name="Fix").click()
        expect(tab.findings).to_contain_text("train.py has changed since the run")
        expect(tab.findings.locator("pre")).to_have_count(0)
        tab.page.goto("about:blank")


def test_the_call_tree_opens_a_library_below_a_line(page, tmp_path):
    html = tmp_path / "report.html"
    html.write_text(command("report", nested_calls(tmp_path / "logs"), "--format", "html")[1])
    page.goto(html.as_uri())
    code = page.get_by_role("region", name="Your code")
    code.get_by_role("button", name="Call tree").click()
    expect(code.get_by_role("row", name="estimate_loss()")).to_contain_text("5.0 s")
    expect(code).not_to_contain_text("kit/io.py")
    code.get_by_role("button", name="Calls of t.py:10").focus()
    for key in ("Enter", "Tab", "Space"):
        page.keyboard.press(key)
    expect(code.get_by_role("row", name="resize")).to_contain_text("1.0 s")
