"""The routes that `frontend/src/api.ts` describes. All are read-only, and none takes a path."""

from __future__ import annotations

import gzip
import logging
import math
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from typing import Any, get_args
from urllib.parse import quote

from msgspec.structs import replace
from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest, HTTPException, MethodNotAllowed, NotFound
from werkzeug.wsgi import wrap_file

from ..analysis import layer_series, layers, saves, span_details, steps, timeline
from ..analysis.code import code
from ..analysis.compare import compare
from ..analysis.encoding import to_json
from ..analysis.overview import overview
from ..analysis.pipeline import pipeline
from ..analysis.selection import WHOLE, Stretch, windows_in
from ..analysis.summary import summary
from ..errors import StepTimeError
from ..formats.io.listing import Listing
from ..formats.io.reading import Limits
from ..merger.assemble import FORMATS
from ..merger.jobs import Align, Options
from ..merger.merging import Merge
from ..redaction import without_credentials
from ..reports.patch import patch
from ..store.library import Library
from ..store.run import Run
from .run_table import RunTable
from .watcher import UnknownRun, Watcher

_logger = logging.getLogger("tb_steptime")
_COMPRESS_ABOVE = 1 << 14
_LARGEST = 1e9  # seconds: beyond this, a time no longer fits in nanoseconds


class _Query:
    """A request's arguments, checked."""

    def __init__(self, request: Request) -> None:
        self.request, self.get = request, request.args.get

    def text(self, name: str) -> str:
        if name not in self.request.args:
            raise BadRequest(f"{name} is missing")
        return self.request.args[name]

    def number(self, name: str) -> float | None:
        try:
            value = float(self.text(name)) if self.get(name) else None
        except ValueError:
            value = math.nan
        if value is not None and not abs(value) <= _LARGEST:
            raise BadRequest(f"{name} must be a number, and no larger than {_LARGEST:.0f}")
        return value

    def integer(self, name: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", self.text(name)):
            raise BadRequest(f"{name} must be a whole number")
        return int(self.text(name))

    def choice(self, name: str, choices: Sequence[str]) -> Any:
        if (value := self.get(name, choices[0])) not in choices:
            raise BadRequest(f"{name} must be one of {', '.join(choices)}")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.choice(name, ("0", "1")) == "1")

    @property
    def stretch(self) -> Stretch:
        start, end = self.number("from"), self.number("to")
        if start is not None and end is not None and end < start:
            raise BadRequest("to lies before from")
        return Stretch(start, end)


class Routes:
    def __init__(self, roots: Sequence[tuple[str | None, str]], limits: Sequence[str]) -> None:
        self._limits = Limits.parse(limits)
        self._watcher = Watcher(Library(roots, self._limits))
        self._table = RunTable(self._watcher.library)
        self._routes: dict[str, Callable[[_Query], object]] = {
            "index.js": self._script,
            "runs": self._runs,
            "run_table": self._run_table,
            "overview": self._overview,
            "summary": lambda query: summary(self._run(query), query.stretch),
            "neighbour": self._neighbour,
            "op_matches": self._op_matches,
            "steps": self._steps,
            "layer_series": self._layer_series,
            "layers": self._layers,
            "ops": self._ops,
            "save": self._save,
            "pipeline": lambda query: pipeline(self._run(query), query.stretch),
            "code": lambda query: code(self._run(query), query.stretch),
            "patch": self._patch,
            "timeline": self._timeline,
            "span": self._span,
            "find": self._find,
            "compare": self._compare,
            "trace": self._trace,
        }

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        try:
            response = self._answer(request)
        except HTTPException as error:
            response = Response(error.description, error.code, mimetype="text/plain")
        except UnknownRun as error:
            response = Response(f"no such run: {error}", 404, mimetype="text/plain")
        except StepTimeError as error:
            response = Response(str(error), 400, mimetype="text/plain")
        except Exception as error:
            _logger.exception("Step Time failed to answer %s", request.path)
            reason = f"Step Time failed: {error!r}. TensorBoard's log has the traceback."
            response = Response(reason, 500, mimetype="text/plain")
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-cache"
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        route = self._routes.get(request.path.rpartition("/")[2])
        if route is None:
            raise NotFound("no such route")
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed(description="every route is a GET")
        answer = route(_Query(request))
        if isinstance(answer, Response):
            return answer
        return _compressed(request, to_json(answer), "application/json")

    def _run(self, query: _Query) -> Run:
        return self._watcher.run(query.text("run"))

    def _compare(self, query: _Query) -> object:
        return compare(self._watcher.run(query.text("base"), latest=True), self._run(query))

    def _patch(self, query: _Query) -> object:
        run = self._run(query)
        made = patch(run)
        return {
            "outcomes": made.outcomes,
            "diff": made.lines,
            "directory": made.directory,
            "command": shlex.join(["tb-steptime", "fix", run.logdir]),
        }

    def _script(self, query: _Query) -> Response:
        script = resources.files("tb_steptime").joinpath("static/index.js").read_bytes()
        return _compressed(query.request, script, "text/javascript")

    def _runs(self, query: _Query) -> object:
        names, scanning, notices = self._watcher.names()
        searched = [without_credentials(path) for _, path in self._watcher.library.roots]
        return {"runs": names, "searched": searched, "scanning": scanning, "notices": notices}

    def _run_table(self, query: _Query) -> object:
        self._watcher.names()  # looks for new runs and files
        return {"rows": self._table.rows()}

    def _neighbour(self, query: _Query) -> object:
        return steps.neighbour(self._run(query), query.number("at") or 0, query.flag("backwards"))

    def _op_matches(self, query: _Query) -> object:
        grouping = query.choice("group", get_args(layers.Grouping))
        return layers.op_matches(self._run(query), query.stretch, grouping, query.text("search"))

    def _overview(self, query: _Query) -> object:
        run, version, progress, failure = self._watcher.refresh(query.text("run"))
        answer = overview(run)
        return replace(
            answer,
            version=version,
            progress={"done_bytes": progress[0], "total_bytes": progress[1]} if progress else None,
            notices=[*answer.notices, *filter(None, [failure])],
        )

    def _steps(self, query: _Query) -> object:
        points = min(max(int(query.number("points") or 1000), 1), 10_000)
        return steps.series(self._run(query), query.stretch, points)

    def _layer_series(self, query: _Query) -> object:
        metric = query.choice("metric", ("op", "wall"))
        return layer_series.series(self._run(query), metric, query.get("layer") or None)

    def _layers(self, query: _Query, inside: str | None = None) -> object:
        grouping = query.choice("group", get_args(layers.Grouping))
        return layers.table(self._run(query), query.stretch, grouping, inside)

    def _ops(self, query: _Query) -> object:
        return self._layers(query, query.text("name"))

    def _save(self, query: _Query) -> object:
        run, index = self._run(query), query.integer("id")
        if index >= len(run.saves):
            raise NotFound("no such save")
        return saves.detail(run, index)

    def _timeline(self, query: _Query) -> object:
        return timeline.timeline(
            self._run(query),
            query.stretch,
            query.number("resolution"),
            query.choice("group", get_args(timeline.Grouping)),
            query.get("layer") or None,
            query.get("search") or None,
        )

    def _span(self, query: _Query) -> object:
        run, span_id = self._run(query), query.integer("id")
        current: int | None = span_id
        if (start := query.number("start")) is not None:
            current = span_details.locate(run, span_id, start, query.get("name", ""))
        if current is not None and (found := span_details.detail(run, current)):
            return found
        raise NotFound("The selected span is no longer in this run.")

    def _find(self, query: _Query) -> object:
        return span_details.find(
            self._run(query),
            query.text("search"),
            query.number("after"),
            query.flag("backwards"),
            query.integer("id") if query.get("id") else None,
        )

    def _trace(self, query: _Query) -> Response:
        run, form = self._run(query), query.choice("format", FORMATS)
        align = query.choice("align", get_args(Align))
        options = Options(align, skip_bad=True, limits=self._limits)
        if (stretch := query.stretch) != WHOLE:
            instants = tuple(windows_in(run, stretch)["marked"].sort())
            options = replace(options, between=stretch.times(run), instants=instants)
        _, listing = self._watcher.library.listing(run.name) or ("", Listing())
        own = {file: form for file, form in listing.readable.items() if file.path in run.files}
        listing = replace(listing, readable=own)
        stream = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
        try:
            with Merge(listing, options, None, None) as merging:
                merging.prepare()
                merging.write(stream, form)
        except BaseException:
            stream.close()
            raise
        response = Response(mimetype="application/octet-stream", direct_passthrough=True)
        response.content_length = stream.tell()
        stream.seek(0)
        response.response = wrap_file(query.request.environ, stream, 1 << 20)
        name = re.sub(r'[\x00-\x1f/\\:*?"<>|]+', "_", run.name).strip("_. ")[-80:] or "trace"
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}.{form}"
        response.headers["Content-Disposition"] = disposition
        return response


def _compressed(request: Request, body: bytes, mimetype: str) -> Response:
    if len(body) < _COMPRESS_ABOVE or not request.accept_encodings["gzip"]:
        return Response(body, mimetype=mimetype)
    return Response(gzip.compress(body, 1), mimetype=mimetype, headers={"Content-Encoding": "gzip"})
