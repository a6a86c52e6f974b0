"""What each route answers. The frontend's types are generated from these annotations."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from importlib import resources
from typing import get_type_hints
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace
from werkzeug import Response
from werkzeug.exceptions import NotFound
from werkzeug.wsgi import FileWrapper

from ..analysis import layers, saves, span_details, timeline
from ..analysis.code import Code, code
from ..analysis.compare import Comparison, compare
from ..analysis.layer_series import LayerSeries
from ..analysis.layer_series import series as layer_series
from ..analysis.layers import LayerTable, OpMatches
from ..analysis.overview import Overview, Progress, overview
from ..analysis.pipeline import pipeline
from ..analysis.run_row import RunRow
from ..analysis.selection import WHOLE, windows_in
from ..analysis.span_details import SpanDetail
from ..analysis.stages import Pipeline
from ..analysis.steps import StepSeries, TracedStep, neighbour, series
from ..analysis.summary import Summary, summary
from ..analysis.timeline import Timeline
from ..formats.io.listing import Listing
from ..formats.io.reading import Limits
from ..merger.jobs import Options
from ..merger.merging import Merge
from ..redaction import without_credentials
from ..reports.patch import ShownPatch, shown_patch
from ..store.library import Library
from . import queries
from .run_table import RunTable
from .watcher import Watcher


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
        self._run = self._watcher.run

    def index_js(self, query: queries.Nothing) -> Response:
        script = resources.files("tb_steptime").joinpath("static/index.js").read_bytes()
        return Response(script, mimetype="text/javascript")

    def runs(self, query: queries.Nothing) -> RunList:
        names, scanning, notices = self._watcher.names()
        searched = [without_credentials(path) for _, path in self._watcher.library.roots]
        return RunList(names, searched, scanning, notices)

    def run_table(self, query: queries.Nothing) -> RunRows:
        self._watcher.names()  # looks for new runs and files
        return RunRows(self._table.rows())

    def overview(self, query: queries.OfRun) -> Overview:
        run, version, progress, failure = self._watcher.refresh(query.run)
        answer = overview(run)
        return replace(
            answer,
            version=version,
            progress=Progress(*progress) if progress else None,
            notices=[*answer.notices, *filter(None, [failure])],
        )

    def summary(self, query: queries.Selection) -> Summary:
        return summary(self._run(query.run), query.stretch)

    def neighbour(self, query: queries.Neighbour) -> TracedStep | None:
        return neighbour(self._run(query.run), query.at, query.backwards)

    def steps(self, query: queries.Steps) -> StepSeries:
        return series(self._run(query.run), query.stretch, min(max(int(query.points), 1), 10_000))

    def layer_series(self, query: queries.LayerSeries) -> LayerSeries:
        return layer_series(self._run(query.run), query.metric, query.layer)

    def layers(self, query: queries.Layers) -> LayerTable:
        return layers.table(self._run(query.run), query.stretch, query.group)

    def ops(self, query: queries.Ops) -> LayerTable:
        return layers.table(self._run(query.run), query.stretch, query.group, query.name)

    def op_matches(self, query: queries.OpMatches) -> OpMatches:
        return layers.op_matches(self._run(query.run), query.stretch, query.group, query.search)

    def save(self, query: queries.Save) -> saves.SaveDetail:
        run = self._run(query.run)
        if query.id >= len(run.saves):
            raise NotFound("no such save")
        return saves.detail(run, query.id)

    def pipeline(self, query: queries.Selection) -> Pipeline:
        return pipeline(self._run(query.run), query.stretch)

    def code(self, query: queries.Selection) -> Code:
        return code(self._run(query.run), query.stretch)

    def patch(self, query: queries.OfRun) -> ShownPatch:
        return shown_patch(self._run(query.run))

    def timeline(self, query: queries.Timeline) -> Timeline:
        run = self._run(query.run)
        return timeline.timeline(
            run, query.stretch, query.resolution, query.group, query.layer, query.search
        )

    def span(self, query: queries.Span) -> SpanDetail:
        run = self._run(query.run)
        current: int | None = query.id
        if query.start is not None:
            current = span_details.locate(run, query.id, query.start, query.name)
        if current is not None and (found := span_details.detail(run, current)):
            return found
        raise NotFound("The selected span is no longer in this run.")

    def find(self, query: queries.Find) -> SpanDetail | None:
        run = self._run(query.run)
        return span_details.find(run, query.search, query.after, query.backwards, query.id)

    def compare(self, query: queries.Compare) -> Comparison:
        return compare(self._run(query.base, latest=True), self._run(query.run))

    def trace(self, query: queries.Trace) -> Response:
        run = self._run(query.run)
        options = Options(query.align, skip_bad=True, limits=self._limits)
        if (stretch := query.stretch) != WHOLE:
            instants = tuple(windows_in(run, stretch)["marked"].sort())
            options = replace(options, between=stretch.times(run), instants=instants)
        _, listing = self._watcher.library.listing(run.name) or ("", Listing())
        own = {file: form for file, form in listing.readable.items() if file.path in run.files}
        stream = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
        try:
            with Merge(replace(listing, readable=own), options, None, None) as merging:
                merging.prepare()
                merging.write(stream, query.format)
        except BaseException:
            stream.close()
            raise
        response = Response(mimetype="application/octet-stream", direct_passthrough=True)
        response.content_length = stream.tell()
        stream.seek(0)
        response.response = FileWrapper(stream, 1 << 20)
        name = re.sub(r'[\x00-\x1f/\\:*?"<>|]+', "_", run.name).strip("_. ")[-80:] or "trace"
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}.{query.format}"
        response.headers["Content-Disposition"] = disposition
        return response


ROUTES = {name: get_type_hints(one) for name, one in vars(Answers).items() if name[0] != "_"}
"""The types of each route's `query` and `return`."""
