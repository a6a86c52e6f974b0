"""Next and Previous, from the first traced step of every trace to its last and back."""

from playwright.sync_api import expect

from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.support import CORPUS, ROOT, shared

_PRESS = """async (panel, [name, times]) => {
    const seen = [];
    for (let i = 0; i < times; i++) {
        panel.querySelector(`[aria-label="${name} traced step"]`).click();
        await new Promise((rendered) => setTimeout(rendered));
        const step = panel.querySelector(".step-name");
        seen.push([step.textContent, step.title]);
    }
    return seen;
}"""


def steps_of(traced):
    """Their names. Traces of one step that overlap, as the ranks' do, count once."""

    def repeats(step, earlier):
        is_same = (step["kind"], step["number"]) == (earlier["kind"], earlier["number"])
        return is_same and step["start"] <= earlier["end"]

    traced = sorted(traced, key=lambda step: step["start"])
    own = [one for i, one in enumerate(traced) if not any(repeats(one, e) for e in traced[:i])]
    own.sort(key=lambda step: step["start"] + step["end"])
    return [f"Step {step['number']:,}" for step in own]


def walk(tab, steps):
    count = len(steps)
    stops = [[name, f"Traced step {i + 1:,} of {count:,}"] for i, name in enumerate(steps)]
    assert tab.timeline.evaluate(_PRESS, ["Next", count]) == stops
    assert tab.timeline.evaluate(_PRESS, ["Previous", count]) == [*stops[-2::-1], stops[-1]]


def walk_every_run(page, url):
    """With and without folded gaps and a selection. Returns each run's number of steps."""

    def get(route, **query):
        return page.request.get(f"{url}data/plugin/steptime/{route}", params=query).json()

    tab, walked = Tab(page), {}
    tab.until(lambda: not get("runs")["scanning"])
    for run in get("runs")["runs"]:
        if not (steps := steps_of(get("traced_steps", run=run))):
            continue
        page.goto(link(url, run=run))
        expect(tab.root.get_by_label("Run", exact=True)).to_have_value(run)
        expect(tab.timeline.locator(".step-name")).to_have_text("Traced step")
        walk(tab, steps)
        page.goto(link(url, run=run, fold="true", selection="-1~1000000000"))
        expect(tab.root.get_by_label("Fold idle gaps")).to_be_checked()
        walk(tab, steps)
        walked[run] = len(steps)
    page.goto("about:blank")
    return walked


def test_the_demo(page, demo_url):
    assert set(walk_every_run(page, demo_url)) == {one.name for one in ROOT.glob("demo_logs/*")}


def walk_each(page, logdir, paths):
    """Each file or directory is a run of its own."""
    for path in paths:
        run = logdir / f"{path.parent.name}-{path.name}"
        if path.is_file():
            run.mkdir()
        (run / path.name if path.is_file() else run).symlink_to(path.resolve())
    with tensorboard("--logdir", logdir) as url:
        return walk_every_run(page, url)


def test_the_corpus(page, tmp_path):
    paths = [*CORPUS.glob("tf?/*"), CORPUS / "onnx", ROOT / "tests/recorder/frozen/v1-ranks/ddp"]
    assert len(walk_each(page, tmp_path, paths)) == len(paths)


def test_other_peoples_traces(page, tmp_path):
    paths = [*shared("corpus/public").glob("*/*"), *shared("corpus/gpu-jobs").glob("[!S]*")]
    walked = walk_each(page, tmp_path, paths)
    assert len(walked) > 30 and walked["tf2-trace-keras-dense-tf22.trace.json.gz"] > 1
