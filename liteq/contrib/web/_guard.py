"""Who may see the dashboard, and which requests may change anything."""

import base64
import hmac
import inspect
import ipaddress
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request

from liteq._errors import ConfigError
from liteq._util.checks import names
from liteq._util.threads import off_loop
from liteq.contrib.web._throttle import Throttle

Authorize = Callable[[Request], bool | Awaitable[bool]]

TOKEN_COOKIE = "liteq_csrf"

_LONGEST_FORM = 16_384
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d+)?", re.ASCII)
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="liteq", charset="UTF-8"'}


class Guard:
    """Owns the dashboard's password, `authorize` function and allowed hosts."""

    def __init__(
        self, password: str | None, authorize: Authorize | None, allowed_hosts: Iterable[str]
    ) -> None:
        if password is not None and not (isinstance(password, str) and password):
            raise ConfigError("password= is empty or is not a str. Give the password as text.")
        if authorize is not None and not callable(authorize):
            raise ConfigError(f"authorize={authorize!r:.80} is not a function of the request.")
        self._password = password
        self._throttle = Throttle()
        self._authorize = authorize
        self._hosts = {"localhost", *map(_host_name, names(allowed_hosts))}

    async def admit(self, request: Request) -> None:
        self._check_host(request.headers.get("host", ""))
        if self._password is not None:
            self._check_password(request, self._password.encode(errors="surrogateescape"))
        if self._authorize is not None:
            verdict = await off_loop(self._authorize, request)
            # Only True itself: a login redirect or an uncalled method is truthy too.
            if (await verdict if inspect.isawaitable(verdict) else verdict) is not True:
                raise HTTPException(403, "You may not see this page. Sign in first.")

    def _check_password(self, request: Request, expected: bytes) -> None:
        given, token = _password_in(request), _token_in(request)
        client = self._throttle.client(request.client.host if request.client else "", token)
        # Before the comparison, or the answer would still tell a guesser that it was right.
        if wait := self._throttle.wait(client):
            message = f"Too many wrong passwords. Try again in {wait} s."
            raise HTTPException(429, message, {"Retry-After": str(wait)})
        if not hmac.compare_digest(given, expected):
            if given:
                self._throttle.note_wrong(client, given)
            raise HTTPException(401, "Give any user name, and the password.", _CHALLENGE)
        if token:
            self._throttle.note_right(token)

    def _check_host(self, header: str) -> None:
        """Another site can point its own name at us, but it cannot be served from our address."""
        match = _HOST.fullmatch(header.lower())
        host = (match[1] or match[2]) if match else ""
        if host not in self._hosts and not _is_address(host):
            raise HTTPException(
                400,
                f"The host {header!r:.80} is not allowed. If it is yours, add it to "
                "allowed_hosts=, or give `liteq web` --allowed-host.",
            )


def token_for(request: Request) -> str:
    """The browser's own token, so that any process can check a form that another one served."""
    return _token_in(request) or secrets.token_hex(16)


def _token_in(request: Request) -> str:
    token = request.cookies.get(TOKEN_COOKIE, "")
    return token if re.fullmatch(r"[0-9a-f]{32}", token) else ""


async def read_form(request: Request, extra: int) -> dict[str, str]:
    """The fields of a form, if it was sent from one of our own pages.

    `extra` is how many bytes this form may have beyond those of an ordinary one.
    """
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LONGEST_FORM + extra:
            raise HTTPException(413, "This is larger than any of the dashboard's forms.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    sent = form.pop("csrf", "").encode()
    if not _is_same_origin(request) or not hmac.compare_digest(sent, token_for(request).encode()):
        raise HTTPException(403, "This form is stale, or came from another site. Reload the page.")
    return form


def _is_same_origin(request: Request) -> bool:
    """The token alone would not do: another port or a sibling subdomain can set our cookie."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] == "same-origin"
    return "origin" not in headers or headers["origin"].partition("://")[2] == headers["host"]


def _password_in(request: Request) -> bytes:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _host_name(name: object) -> str:
    if isinstance(name, str) and (re.fullmatch(r"\w[\w.-]*", name, re.ASCII) or _is_address(name)):
        return name.lower().removesuffix(".")
    raise ConfigError(
        f"{name!r:.80} is not a host's name. Write it in full, with no scheme, port or wildcard, "
        "as in ops.example.com."
    )


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
