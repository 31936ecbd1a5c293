"""The dashboard, to mount under a prefix in an ASGI or a WSGI application."""

import os
from collections.abc import Iterable
from typing import Any, TypedDict, Unpack, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from liteq._client.app import App
from liteq._errors import ConfigError, refuse_unknown

try:
    from a2wsgi import ASGIMiddleware
    from starlette.types import ASGIApp

    from liteq.contrib.web._guard import Authorize
    from liteq.contrib.web._site import Site
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"The dashboard needs the web extra ({error.name} is missing). In liteq's source folder, "
        'run: pip install ".[web]"',
        name=error.name,
    ) from error

__all__ = ["dashboard", "wsgi_dashboard"]


class _Options(TypedDict, total=False):
    password: str | None
    authorize: Authorize | None
    allowed_hosts: Iterable[str]
    read_only: bool


def dashboard(app: App, **options: Unpack[_Options]) -> ASGIApp:
    """An ASGI application. It needs `password`, `authorize` or both.

    `password` is asked for by HTTP Basic, with any user name. `authorize` is a function, sync or
    async, that takes Starlette's request and returns True to admit it. `allowed_hosts` names the
    hosts that browsers will use; localhost and IP addresses are always allowed.
    """
    refuse_unknown(options, _Options.__annotations__, "The dashboard")
    if options.get("password") is None and options.get("authorize") is None:
        raise ConfigError(
            "A mounted dashboard shows and changes jobs, so it needs authentication. Give "
            "password=, or authorize= with a function of the request."
        )
    return Site(app, **options)


def wsgi_dashboard(app: App, **options: Unpack[_Options]) -> WSGIApplication:
    """The same as a WSGI application."""
    site = dashboard(app, **options)
    bridges: dict[int, WSGIApplication] = {}

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # A bridge has a thread, which a server that forks after importing us would leave behind.
        if (pid := os.getpid()) not in bridges:
            bridges.setdefault(pid, cast(WSGIApplication, ASGIMiddleware(cast(Any, site))))
        return bridges[pid](environ, start_response)

    return serve
