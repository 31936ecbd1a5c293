"""`liteq web`."""

import ipaddress
import os
import socket
from contextlib import suppress

import click

from liteq._admin.remedies import Remedies
from liteq._admin.status import is_missing
from liteq._cli.common import print_json, say, with_store
from liteq._client.app import App
from liteq._errors import ConfigError, SchemaError
from liteq._util.notation import PLACEHOLDER, unquoted


@click.command()
@click.option("--host", default="127.0.0.1", help="Beyond loopback, set LITEQ_WEB_PASSWORD.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, help="0 picks one. [8765]")
@click.option("--read-only", is_flag=True, help="Allow no change.")
@click.option(
    "--allowed-host", "names", metavar="NAME", multiple=True, help="A name that browsers will use."
)
@with_store
def web(
    app: App, as_json: bool, host: str, port: int, read_only: bool, names: tuple[str, ...]
) -> None:
    """Serve the dashboard."""
    try:
        import uvicorn

        from liteq.contrib.web._site import Site
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"`liteq web` needs the web extra, as {error.name} is missing. In liteq's source "
            'folder, run: pip install ".[web]"'
        ) from error
    password = _password()
    site = Site(app, password=password, allowed_hosts=[*names, host], read_only=read_only)
    try:
        app._core.store.database.verify()
    except SchemaError as error:
        if not is_missing(error):
            raise
        advice = Remedies(app._core).completed(str(error))
        say(f"{advice} Until then, the dashboard shows how to begin.", err=True)
    with _listen(host, port, protected=password is not None, proxied=bool(names)) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        if as_json:
            print_json({"url": url})
        else:
            say(f"The dashboard of {app._core.store.name} is at {url}")
        config = uvicorn.Config(site, log_level="warning", lifespan="off", ws="none")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _password() -> str | None:
    # Not an option, which `ps` would show to every user of the machine. A secret that was made
    # from a file often ends in a newline, which no browser can send.
    password = os.environ.get("LITEQ_WEB_PASSWORD", "").rstrip("\r\n")
    # Only with brackets, since a real password may start with a dollar sign.
    if (text := unquoted(password)).endswith(("}", ")")) and PLACEHOLDER.fullmatch(text):
        raise ConfigError(
            "LITEQ_WEB_PASSWORD holds a variable that was not expanded, which anyone could guess. "
            "Give its value, or have the shell or the deployment tool expand it."
        )
    return password or None


def _listen(host: str, port: int, *, protected: bool, proxied: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not protected and (proxied or not ipaddress.ip_address(address[0]).is_loopback):
            raise ConfigError(
                f"{'--allowed-host' if proxied else f'--host {host}'} opens the dashboard to other "
                "machines, so it needs a password. Set LITEQ_WEB_PASSWORD."
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"Cannot listen on {host!r}, port {port}: {error}. Give another --host or --port."
        ) from error
