"""The routes as a WSGI application."""

from __future__ import annotations

import gzip
import logging
from collections.abc import Iterable, Sequence
from typing import Any

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from ..analysis.encoding import to_json
from ..errors import StepTimeError
from ..formats.io.reading import Limits
from .answers import ROUTES, Answers
from .watcher import UnknownRun

_logger = logging.getLogger("tb_steptime")
_COMPRESS_ABOVE = 1 << 14


class Routes:
    def __init__(self, roots: Sequence[tuple[str | None, str]], limits: Sequence[str]) -> None:
        self._answers = Answers(roots, Limits.parse(limits))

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
        name = request.path.rpartition("/")[2].replace(".", "_")
        if name not in ROUTES:
            raise NotFound("no such route")
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed(description="every route is a GET")
        answer = getattr(self._answers, name)(**ROUTES[name].parse(request.args))
        is_json = not isinstance(answer, Response)
        response = Response(to_json(answer), mimetype="application/json") if is_json else answer
        is_large = response.is_sequence and len(response.data) >= _COMPRESS_ABOVE
        if is_large and request.accept_encodings["gzip"]:
            response.data, response.content_encoding = gzip.compress(response.data, 1), "gzip"
        return response
