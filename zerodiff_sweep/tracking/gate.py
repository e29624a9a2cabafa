"""Gunicorn's configuration for `zerodiff ui`: it answers only requests that have the token of the printed link."""

import hmac
import os
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.http import dump_cookie
from werkzeug.wrappers import Request, Response

# Only its owner can read a process's environment, while anyone can read its command line.
TOKEN_VARIABLE = "ZERODIFF_UI_TOKEN"
REFUSAL = "Open the link that `zerodiff ui` printed. Its token lets this browser in.\n"


def post_worker_init(worker: Any) -> None:
    """Gunicorn calls this once a worker has loaded MLflow, and before it takes a request."""
    worker.wsgi = guarded(worker.wsgi, os.environ[TOKEN_VARIABLE])


def guarded(app: WSGIApplication, token: str) -> WSGIApplication:
    def is_token(given: str) -> bool:
        return hmac.compare_digest(given.encode(), token.encode())

    def gate(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        cookie = f"zerodiff-ui-{environ['SERVER_PORT']}"  # a browser shares cookies between a host's ports
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")  # from MLFLOW_TRACKING_TOKEN
        if is_token(request.cookies.get(cookie, "")) or is_token(bearer):
            return app(environ, start_response)
        if not is_token(request.args.get("token", "")):
            return Response(REFUSAL, status=403)(environ, start_response)

        def start_with_cookie(status: str, headers: list[tuple[str, str]], error: Any = None) -> Any:
            # Under "Strict", a browser would not send it along a link in report.html.
            header = dump_cookie(cookie, token, httponly=True, samesite="Lax")
            return start_response(status, [*headers, ("Set-Cookie", header)], error)

        return app(environ, start_with_cookie)

    return gate
