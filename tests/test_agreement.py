"""The tab's routes, the HTML report, `report` and `load` give the same figures.

Each log is looked at whole, and through ranks, fits and selections that a seed picks. Set
`STEPTIME_SEED` to try others.
"""

import json
import os
import random
import re
import time
from functools import cached_property

import msgspec
import polars as pl
import pytest

from tb_steptime import load
from tests.builders import command
from tests.cases.packing import unpack
from tests.plugin.serving import serve
from tests.ranks import simulated
from tests.support import CORPUS, ROOT, shared

SEED = os.environ.get("STEPTIME_SEED", "")
FROZEN = ROOT / "tests/recorder/frozen"
PLAIN = random.Random(SEED).sample(sorted(CORPUS.glob("tf?/*")), 9)
LOGS = {
    **{f"demo/{path.name}": path for path in sorted((ROOT / "demo_logs").iterdir())},
    **{f"{path.parent.name}/{path.name}": path for path in PLAIN},
    **{path.name: path for path in (FROZEN / "v1-ranks", *sorted(FROZEN.glob("v1-fits/*")))},
    "onnx": CORPUS / "onnx",
}
STORED = [
    "everyday/two_fits",
    "everyday/eager_loop",
    "frameworks/healthy/accelerate_tagger",
    "frameworks/healthy/lit_vae",
    "frameworks/healthy/nnx_cnn",
    "frameworks/torch_faults-short_epochs",
]
OF_STEPS = "compute", "input", "waiting", "communication"
STATISTICS = "kind", "count", "traced", "median_s", "p95_s", "with_input_s"


def differences(one, other, at=""):
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key in one:
            yield from differences(one[key], other[key], f"{at}.{key}")
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(*pair, f"{at}[{index}]")
    elif one != (pytest.approx(other, rel=1e-6, abs=1e-6) if isinstance(other, float) else other):
        yield f"{at}: {one!r:.300} is not {other!r:.300}"


def same(*values):
    first, *others = (msgspec.json.decode(msgspec.json.encode(one)) for one in values)
    found = [text for other in others for text in differences(first, other)]
    assert not found, found[:5]


def only(row, keys):
    return {key: row[key] for key in keys}


def alike(*tables):
    """The same rows, in the columns that all have. The tab's times have an origin of their own."""
    keys = set.intersection(*(set(rows[0] if rows else ()) for rows in tables)) - {"start", "end"}
    same(*([only(row, keys) for row in rows] for rows in tables))


def parts(budget):
    return {part["id"]: part["seconds"] for part in budget["parts"]}


def between(start, end):
    return {"from": start, "to": end}


def lines_of(code):
    return {
        line["where"] or "": line["seconds"] for line in code["lines"] if line["seconds"] > 1e-6
    }


def devices(lanes):
    return sorted({lane["group"] for lane in lanes if lane["kind"] == "ops"})


def total(rows, key):
    return float(sum(row[key] for row in rows))


class View:
    """A run, or a part of it, by each of the four ways."""

    def __init__(self, get, path, name, **part):
        self.get, self.path, self.name, self.part = get, path, name, part

    def narrowed(self, **part):
        return View(self.get, self.path, self.name, **self.part, **part)

    def route(self, route, **arguments):
        rank = f"#{self.part['rank']}" if "rank" in self.part else ""
        return self.get(route, run=self.name + rank, **arguments)

    def _report(self, form):
        flags = [f"--{key}={value}" for key, value in self.part.items()]
        status, text, said = command("report", self.path, "--format", form, *flags)
        assert status == 0, said
        return text

    @cached_property
    def json(self):
        return next(
            one for one in json.loads(self._report("json"))["runs"] if one["name"] == self.name
        )

    @cached_property
    def html(self):
        data = json.loads(
            re.search(r'type="application/json">(.*?)</script>', self._report("html"))[1]
        )
        at = [row["name"] for row in data["rows"]].index(self.name)
        return data["runs"][at] | {"row": data["rows"][at]}

    @cached_property
    def loaded(self):
        return next(one for one in load(self.path, **self.part) if one.name == self.name)


def row_of_all_runs(get, name):
    while True:  # it is filled in the background
        (row,) = (one for one in get("run_table")["rows"] if one["name"] == name)
        if row["state"] != "pending":
            return row
        time.sleep(0.02)


def check_the_reports(view):
    """HTML, JSON and Python, on any part of a run."""
    html, report, run = view.html, view.json, view.loaded
    overview = html["overview"]
    for key in ("steps", "budget", "verdict", "speed", "duration_s"):
        same(overview[key], report[key])
    same(only(html["row"], ["steps", "budget"]), only(report, ["steps", "budget"]))
    same(parts(report["budget"]), run.budget)
    same(html["pipeline"], report["pipeline"])
    same(html["code"], report["code"])
    same(html["layers"]["type"]["rows"], report["op_types"])
    same(html["memory"], run.memory)
    same(only(html["memory"], report["memory"]), report["memory"])
    alike(html["layers"]["layer"]["rows"], report["layers"], run.layers.to_dicts())
    alike(html["ranks"]["rows"], report["ranks"], run.ranks.to_dicts())
    alike(html["pipeline"]["stages"], run.stages.to_dicts())
    alike(overview["fits"], report["fits"], run.fits.to_dicts())
    alike(overview["saves"], report["saves"], run.saves.to_dicts())
    alike(overview["findings"], report["findings"], msgspec.to_builtins(run.findings))
    counted = run.spans.filter(pl.col("role").is_in(["op", "kernel"]))
    same(total(report["traces"], "op_us"), counted["duration_ns"].sum() / 1000)
    first = run.ledger.filter(pl.col("rank") == pl.col("rank").first())
    same(dict(first.group_by("part").agg(pl.sum("seconds")).rows()), run.budget)
    same(total(report["code"]["lines"], "seconds"), float(run.lines["seconds"].sum()))


def check_the_panels(view, **stretch):
    """The panels of one selection, against each other."""
    summary = view.route("summary", **stretch)
    budget = summary["budget"]
    same(total(budget["parts"], "seconds"), budget["total_s"])
    code = view.route("code", **stretch)
    same(code["total_s"], budget["total_s"])
    if code["lines"]:
        same(total(code["lines"], "seconds"), budget["total_s"])
    tables = [view.route("layers", group=one, **stretch) for one in ("layer", "type", "class")]
    for key in ("op_us", "wall_us", "forward_us", "backward_us", "optimizer_us"):
        same(*(total(table["rows"], key) for table in tables))
    pipeline = view.route("pipeline", **stretch)
    return summary, tables[0], pipeline


def check_the_whole(view):
    html = view.html
    overview = view.route("overview")
    same(overview | {"version": ""}, html["overview"])
    summary, _, pipeline = check_the_panels(view)
    same(only(summary, ["steps", "budget"]), only(overview, ["steps", "budget"]))
    same(pipeline, html["pipeline"])
    for panel in ("memory", "code", "ranks"):
        same(view.route(panel), html[panel])
    for group, held in html["layers"].items():
        same(view.route("layers", group=group), held)
    for metric, held in html["layer_series"].items():
        same(view.route("layer_series", metric=metric), held)
    same(view.route("steps", points=2000), html["steps"])
    for held in html["saves"][:3]:
        same(view.route("save", id=held["save"]["id"]), held)
    drawn = view.route("timeline", resolution=1e-3)["lanes"]
    same(devices(drawn), devices(html["timeline"]["lanes"]))
    check_the_reports(view)


def check_a_part(view, stretch):
    """A selection in the tab, against the report on just that part."""
    summary, table, pipeline = check_the_panels(view, **stretch)
    report = view.json
    same(only(summary["steps"], STATISTICS), only(report["steps"], STATISTICS))
    if summary["steps"]["traced"]:
        same(table["rows"], report["layers"])
        same(view.route("memory", **stretch)["peak_bytes"], report["memory"]["peak_bytes"])
    if summary["steps"]["traced"] or pipeline["every_step"]:
        same(*(only(one, ["wait_us", "step_us"]) for one in (pipeline, report["pipeline"])))
    alike(view.route("ranks", **stretch)["rows"], report["ranks"])
    spent = [dict.fromkeys(OF_STEPS, 0.0) | parts(one["budget"]) for one in (summary, report)]
    # A report goes on to the save that follows its last step.
    same(*(only(one, ["compute"] if report["saves"] else OF_STEPS) for one in spent))
    part = view.loaded._tables
    covered = between(part.job.seconds(part.start), part.job.seconds(part.end))
    same(view.route("summary", **covered)["budget"], report["budget"])
    same(*(lines_of(one) for one in (view.route("code", **covered), report["code"])))
    steps = summary["steps"]
    is_plain = steps["kinds"].keys() <= {"input", steps["kind"]} and "startup" not in spent[0]
    if pipeline["every_step"] and is_plain:
        same((pipeline["wait_us"] or 0) / 1e6 * steps["count"], spent[0]["input"])
    if "steps" in view.part:
        held = {(one["kind"], one["number"]) for one in view.html["timeline_steps"]}
        assert held == {(one["kind"], one["step"]) for one in report["traces"]}
    check_the_reports(view)
    return summary


def check_a_fit(view, fit):
    summary = check_a_part(view.narrowed(fit=fit["number"]), between(fit["start"], fit["end"]))
    listed = {"count": fit["steps"], "traced": fit["traced"], "median_s": fit["median_s"]}
    same(listed, only(summary["steps"], listed))


def check_some_steps(view, pick, length):
    """They are selected as in the chart.

    Of steps that ran twice, `--steps` takes the later if they were recorded, and else both.
    """
    chart = view.route("steps", points=10_000)
    rows = list(zip(*(chart[key] for key in ("first", "last", "start", "end")), strict=True))
    again = [at for at in range(1, len(rows)) if rows[at][0] <= rows[at - 1][1]]
    if again:
        twice = -1 if view.json["recorded"] else rows[again[-1] - 1][1]
        rows = [row for row in rows[again[-1] :] if row[0] > twice]
    at = pick.randrange(len(rows))
    (first, _, start, _), (_, last, _, end) = rows[at], rows[at : at + length][-1]
    summary = check_a_part(view.narrowed(steps=f"{first}:{last}"), between(start, end))
    assert (summary["first"], summary["last"]) == (first, last)


def check(path, seed):
    get, pick = serve(path), random.Random(f"{seed}{SEED}")
    view = View(get, path, min(get("runs")["runs"], key=len))
    check_the_whole(view)
    same(row_of_all_runs(get, view.name), view.html["row"])
    if len(fits := view.route("overview")["fits"]) > 1:
        check_a_fit(view, pick.choice(fits))
    if ranks := [row["rank"] for row in view.json["ranks"]]:
        check_some_steps(view, pick, 20)
        view = view.narrowed(rank=pick.choice(ranks))
        check_the_whole(view)
    if view.json["steps"]["count"]:
        check_some_steps(view, pick, 1)
        check_some_steps(view, pick, pick.randint(2, 40))
    dragged = sorted(pick.uniform(0, view.json["duration_s"]) for _ in range(2))
    check_the_panels(view, **between(*dragged))


@pytest.mark.parametrize("name", LOGS)
def test_every_way_to_a_figure_gives_the_same(name):
    check(LOGS[name], name)


@pytest.mark.parametrize("name", STORED)
def test_so_it_does_in_other_frameworks_and_loops(name, tmp_path):
    check(unpack(name, tmp_path) / "plain/logs", name)


def test_so_it_does_with_more_ranks_than_are_read_at_first(tmp_path):
    check(simulated.write(tmp_path, 20, lambda rank, step: 0.05 * (rank == 13)), "ranks")


def test_so_it_does_in_a_real_job_on_eight_gpus():
    check(shared("corpus/gpu-jobs/dlrm"), "dlrm")
