"""The routes. Their annotations check the arguments, and give the frontend its types."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from importlib import resources
from typing import Literal
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace
from werkzeug import Response
from werkzeug.exceptions import NotFound
from werkzeug.wsgi import FileWrapper

from ..analysis import collectives, layers, saves, span_details, timeline
from ..analysis.layer_series import LayerSeries
from ..analysis.layer_series import series as layer_series
from ..analysis.layers import Grouping, LayerTable, OpMatches
from ..analysis.pipeline import pipeline
from ..analysis.selection import WHOLE, Stretch, windows_in
from ..analysis.span_details import SpanDetail
from ..analysis.stages import Pipeline
from ..analysis.steps import StepSeries, TracedStep, series, traced_steps
from ..analysis.timeline import Grouping as LaneGrouping
from ..analysis.timeline import Sought, Timeline
from ..formats.io.listing import Listing
from ..formats.io.reading import Limits
from ..merger.jobs import Align, Options
from ..merger.merging import Merge
from ..redaction import without_credentials
from ..reports.patch import ShownPatch, shown_patch
from ..store.library import Library
from ..store.run import Run
from ..views.code import Code, code
from ..views.compare import Comparison, compare
from ..views.memory import Memory, memory
from ..views.overview import Overview, Progress, RunRow, overview
from ..views.ranks import Ranks, ranks
from ..views.summary import Summary, summary
from .queries import Id, Number, Signature
from .run_table import RunTable
from .watcher import Watcher

_RANK = re.compile(r"(?s)(.*)#([0-9]{1,8})")


def _seen_by(run: Run, rank: int | None) -> Run:
    return run if rank is None else collectives.seen_by(run, rank)


class RunList(Struct):
    runs: list[str]
    searched: list[str]
    scanning: bool
    """The first search has not finished."""
    notices: list[str]


class RunRows(Struct):
    rows: list[RunRow]


class Answers:
    """Each public method is a route. All are read-only, and none takes a path."""

    def __init__(self, roots: Sequence[tuple[str | None, str]], limits: Limits) -> None:
        self._limits = limits
        self._watcher = Watcher(Library(roots, limits))
        self._table = RunTable(self._watcher.library)

    def _split(self, name: str) -> tuple[str, int | None]:
        """`NAME#3` is the run as its rank 3 saw it."""
        found = None if self._watcher.library.listing(name) else _RANK.fullmatch(name)
        return (found[1], int(found[2])) if found else (name, None)

    def _run(self, name: str, latest: bool = False) -> Run:
        name, rank = self._split(name)
        return _seen_by(self._watcher.run(name, latest), rank)

    def index_js(self) -> Response:
        script = resources.files("tb_steptime").joinpath("static/index.js").read_bytes()
        return Response(script, mimetype="text/javascript")

    def runs(self) -> RunList:
        names, scanning, notices = self._watcher.names()
        searched = [without_credentials(path) for _, path in self._watcher.library.roots]
        return RunList(names, searched, scanning, notices)

    def run_table(self) -> RunRows:
        self._watcher.names()  # looks for new runs and files
        return RunRows(self._table.rows())

    def overview(self, run: str) -> Overview:
        name, rank = self._split(run)
        if rank is not None and self._watcher.library.listing(name):
            self._watcher.library.follower(name).ranks.add(rank)
        tables, version, progress, failure = self._watcher.refresh(name)
        answer = overview(_seen_by(tables, None if progress else rank))
        return replace(
            answer,
            version=f"{version}-{bool(progress)}" if rank is not None else version,
            progress=Progress(*progress) if progress else None,
            notices=[*answer.notices, *filter(None, [failure])],
        )

    def summary(self, run: str, stretch: Stretch) -> Summary:
        return summary(self._run(run), stretch)

    def traced_steps(self, run: str) -> list[TracedStep]:
        tables = self._run(run)
        return traced_steps(tables, tables.windows)

    def steps(self, run: str, stretch: Stretch, points: Number = 1000) -> StepSeries:
        return series(self._run(run), stretch, min(max(int(points), 1), 10_000))

    def layer_series(
        self, run: str, metric: Literal["op", "wall"] = "op", layer: str | None = None
    ) -> LayerSeries:
        return layer_series(self._run(run), metric, layer)

    def layers(self, run: str, stretch: Stretch, group: Grouping = "layer") -> LayerTable:
        return layers.table(self._run(run), stretch, group)

    def ops(self, run: str, stretch: Stretch, name: str, group: Grouping = "layer") -> LayerTable:
        return layers.table(self._run(run), stretch, group, name)

    def op_matches(
        self, run: str, stretch: Stretch, search: str, group: Grouping = "layer"
    ) -> OpMatches:
        return layers.op_matches(self._run(run), stretch, group, search)

    def save(self, run: str, id: Id) -> saves.SaveDetail:
        if id >= len((tables := self._run(run)).saves):
            raise NotFound("no such save")
        return saves.detail(tables, id)

    def pipeline(self, run: str, stretch: Stretch) -> Pipeline:
        return pipeline(self._run(run), stretch)

    def memory(self, run: str, stretch: Stretch) -> Memory:
        return memory(self._run(run), stretch)

    def code(self, run: str, stretch: Stretch) -> Code:
        return code(self._run(run), stretch)

    def ranks(self, run: str, stretch: Stretch) -> Ranks:
        return ranks(self._run(run), stretch)

    def patch(self, run: str) -> ShownPatch:
        return shown_patch(self._run(run))

    def timeline(
        self,
        run: str,
        stretch: Stretch,
        resolution: Number | None = None,
        group: LaneGrouping = "device",
        layer: str | None = None,
        search: str | None = None,
        op: str | None = None,
        row: str = "",
        by: Grouping = "layer",
    ) -> Timeline:
        """`resolution` is in seconds per pixel. Shorter spans are merged into blocks."""
        sought = Sought(search, layer, op, row, by) if search or layer or op else None
        return timeline.timeline(self._run(run), stretch, resolution, group, sought)

    def span(self, run: str, id: Id, start: Number | None = None, name: str = "") -> SpanDetail:
        """Ids change when a run gains files, so `start` and `name` win if they are given."""
        tables = self._run(run)
        current = id if start is None else span_details.locate(tables, id, start, name)
        if current is not None and (found := span_details.detail(tables, current)):
            return found
        raise NotFound("The selected span is no longer in this run.")

    def find(
        self,
        run: str,
        stretch: Stretch,
        search: str | None = None,
        op: str | None = None,
        row: str = "",
        by: Grouping = "layer",
        after: Number | None = None,
        backwards: bool = False,
        id: Id | None = None,
    ) -> SpanDetail | None:
        """An `op` of a `row` is first looked for in the steps that its table counts."""
        sought = Sought(search, None, op, row, by)
        if op and after is None:
            return span_details.first_counted(self._run(run), sought, stretch)
        return span_details.find(self._run(run), sought, after, backwards, id)

    def compare(self, run: str, base: str) -> Comparison:
        return compare(self._run(base, latest=True), self._run(run))

    def trace(
        self,
        run: str,
        stretch: Stretch,
        format: Literal["json", "json.gz", "pftrace"] = "json",
        align: Align = "keep",
    ) -> Response:
        tables = self._run(run)
        options = Options(align, skip_bad=True, limits=self._limits)
        if stretch != WHOLE:
            instants = tuple(windows_in(tables, stretch)["marked"].sort())
            options = replace(options, between=stretch.times(tables), instants=instants)
        _, listing = self._watcher.library.listing(tables.name) or ("", Listing())
        own = {file: form for file, form in listing.readable.items() if file.path in tables.files}
        stream = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
        try:
            with Merge(replace(listing, readable=own), options, None, None) as merging:
                merging.prepare()
                merging.write(stream, format)
        except BaseException:
            stream.close()
            raise
        response = Response(mimetype="application/octet-stream", direct_passthrough=True)
        response.content_length = stream.tell()
        stream.seek(0)
        response.response = FileWrapper(stream, 1 << 20)
        name = re.sub(r'[\x00-\x1f/\\:*?"<>|]+', "_", tables.name).strip("_. ")[-80:] or "trace"
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}.{format}"
        response.headers["Content-Disposition"] = disposition
        return response


ROUTES = {name: Signature(one) for name, one in vars(Answers).items() if name[0] != "_"}
