"""The dashboard as an ASGI application: its routes, and what every response has in common."""

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

import anyio.to_thread
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from liteq._admin.remedies import Remedies
from liteq._admin.status import is_missing, moved_warning
from liteq._client.app import App
from liteq._errors import ConfigError, JobNotFound, LiteqError, StoreError
from liteq._store.census import Census
from liteq.contrib.web import _actions, _counted, _pages, _search
from liteq.contrib.web._guard import TOKEN_COOKIE, Authorize, Guard, read_form, token_for
from liteq.contrib.web._render import FILTERS, Page, Redirect, Visit, own_page, render

View = Callable[[Visit], Page | Redirect]

_PAGES: dict[str, View] = {
    "/": _pages.overview,
    "/queues": _pages.queues,
    "/workers": _pages.workers,
    "/schedules": _pages.schedules,
    "/tasks": _pages.tasks,
    "/jobs": _search.jobs,
    "/jobs/{id}": _pages.job,
    "/jobs/{id}/full": _pages.in_full,
    "/dead": _pages.dead,
    "/doctor": _pages.doctor,
    "/confirm/signal": _actions.ask_for_signal,
    "/confirm/afresh": _actions.confirm_afresh,
    "/confirm/{action}": _actions.confirm,
    "/schedules/confirm/run": _actions.confirm_run,
}
_ACTIONS: dict[str, View] = {
    "/jobs/{id}/signal": _actions.send_signal,
    "/jobs/{id}/afresh": _actions.start_afresh,
    "/jobs/{id}/{action}": _actions.change_job,
    "/bulk/{action}": _actions.change_jobs,
    "/queues/{action}": _actions.change_queue,
    "/schedules/{action}": _actions.change_schedule,
}
_STATIC = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NOTICE_COOKIE = "liteq_notice"
_LIST_COOKIE = "liteq_list"

# The dashboard has a few threads of its own, so visitors take no threads or connections from jobs.
_THREADS = 3


class Site:
    """Owns the dashboard's routes for one App, and puts the `Guard` before them."""

    def __init__(
        self,
        app: App,
        *,
        password: str | None = None,
        authorize: Authorize | None = None,
        allowed_hosts: Iterable[str] = (),
        read_only: bool = False,
    ) -> None:
        if not isinstance(app, App):
            raise ConfigError(f"The dashboard takes a liteq.App, not a {type(app).__name__}.")
        self._app = app
        self._read_only = read_only
        self._guard = Guard(password, authorize, allowed_hosts)
        self._census = Census()
        self._threads = anyio.CapacityLimiter(_THREADS)
        routes = [
            *(Route(path, self._endpoint(path, view)) for path, view in _PAGES.items()),
            *(
                Route(path, self._endpoint(path, v), methods=["POST"])
                for path, v in _ACTIONS.items()
            ),
            *(Route(f"/static/{name}", _static(name, kind)) for name, kind in _STATIC.items()),
        ]
        handlers = dict.fromkeys((HTTPException, LiteqError), self._error_page)
        self._router = Starlette(routes=routes, exception_handlers=handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._router(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        respond: Callable[[Scope, Receive, Send], Awaitable[None]] = self._router
        try:
            await self._guard.admit(Request(scope))
        except HTTPException as refusal:
            respond = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
        await respond(scope, receive, send_with_headers)

    def _endpoint(self, path: str, view: View) -> Callable[[Request], Awaitable[Response]]:
        lists_jobs = view in (_actions.change_job, _actions.change_jobs)
        extra = 2 * _counted.LONGEST_FIELD if lists_jobs else 0

        async def endpoint(request: Request) -> Response:
            if request.method != "POST":
                fields = {key: value for key, value in request.query_params.items() if value}
                if states := ",".join(filter(None, request.query_params.getlist("state"))):
                    fields["state"] = states
                _refuse_repeats(request)
            elif self._read_only:
                raise HTTPException(403, "This dashboard is read-only.")
            else:
                fields = await read_form(request, extra)
            last_list = own_page(unquote(request.cookies.get(_LIST_COOKIE, "")), "/jobs")
            visit = Visit(self._app, request.path_params, fields, last_list, self._census)
            return await self._in_thread(lambda: answer(request, visit))

        def answer(request: Request, visit: Visit) -> Response:
            result = view(visit)
            if request.method == "POST":
                self._census.forget()
            if isinstance(result, Page):
                here = f"{path.format_map(visit.path)}?{urlencode(visit.fields)}".removesuffix("?")
                moved = view is not _pages.doctor and moved_warning(self._app._core.store)
                result.context.update(here=here, moved=moved)
            return self._respond(request, result)

        return endpoint

    async def _in_thread(self, respond: Callable[[], Response]) -> Response:
        return await anyio.to_thread.run_sync(respond, limiter=self._threads)

    async def _error_page(self, request: Request, error: Exception) -> Response:
        return await self._in_thread(lambda: self._respond(request, self._page_for(error)))

    def _page_for(self, error: Exception) -> Page:
        if is_missing(error):
            remedies = Remedies(self._app._core)
            commands = {"start": remedies.start_worker(), "migrate": remedies.command("migrate")}
            return Page("begin", {"store": self._app._core.store.name, **commands}, 503)
        if isinstance(error, HTTPException):
            status, message = error.status_code, error.detail
        else:
            status = 404 if isinstance(error, JobNotFound) else 400
            status, message = 503 if isinstance(error, StoreError) else status, str(error)
        return Page("error", {"status": status, "message": message}, status)

    def _respond(self, request: Request, result: Page | Redirect) -> Response:
        root = quote(request.scope.get("root_path", "").rstrip("/"))
        response: Response

        def set_cookie(name: str, value: str, max_age: int | None) -> None:
            secure = request.scope.get("scheme") == "https"
            response.set_cookie(
                name, value, max_age, path=root or "/", secure=secure, httponly=True
            )

        if isinstance(result, Redirect):
            response = RedirectResponse(root + result.path, 303)
            if result.notice:  # Not in the URL, or a link could make the page say anything.
                set_cookie(_NOTICE_COOKIE, quote(result.notice[:300], safe=""), 30)
            return response
        token = token_for(request)
        is_refresh = "x-liteq-refresh" in request.headers
        notice = "" if is_refresh else unquote(request.cookies.get(_NOTICE_COOKIE, ""))
        html = render(result, root=root, token=token, notice=notice, read_only=self._read_only)
        response = HTMLResponse(html, result.status)
        if result.template in ("jobs", "dead"):
            set_cookie(_LIST_COOKIE, quote(result.context["here"], safe=""), None)
        if token != request.cookies.get(TOKEN_COOKIE):
            set_cookie(TOKEN_COOKIE, token, None)
        if notice:
            set_cookie(_NOTICE_COOKIE, "", 0)
        return response


def _static(name: str, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    content = (Path(__file__).parent / "static" / name).read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return endpoint


def _refuse_repeats(request: Request) -> None:
    for name in FILTERS:
        if name != "state" and len(set(request.query_params.getlist(name))) > 1:
            raise HTTPException(
                400, f"A search on this page takes one {name}. Leave out the others."
            )
