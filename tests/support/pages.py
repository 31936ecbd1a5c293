"""Visiting a mounted dashboard, and pressing what is on its pages, with no browser."""

import html
import re

import httpx
from starlette.applications import Starlette
from starlette.routing import Mount

from liteq.contrib.web import dashboard

ROOT = "http://localhost/ops"
LOGIN = ("anyone", "sésame")


def visit(app, auth=LOGIN, **options):
    site = dashboard(
        app, **options if "authorize" in options else {"password": LOGIN[1], **options}
    )
    return client_of(site, auth)


def client_of(site, auth=LOGIN, address="127.0.0.1"):
    transport = httpx.ASGITransport(Starlette(routes=[Mount("/ops", site)]), client=(address, 1))
    return httpx.AsyncClient(transport=transport, base_url=ROOT, auth=auth, follow_redirects=True)


async def submit(client, path, headers=None, **fields):
    await client.get("/workers")
    data = {"csrf": client.cookies["liteq_csrf"], **fields}
    return await client.post(path, data=data, headers=headers)


def fields_of(page):
    return {k: html.unescape(v) for k, v in re.findall(r'name="(\w+)" value="([^"]*)"', page)}


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


async def press(client, response, label):
    """Follow the first link, or send the first form, that has exactly this label."""
    label = re.escape(label)
    if link := re.search(rf'<a [^>]*href="([^"]*)"[^>]*>{label}</a>', response.text):
        return await client.get(response.url.join(html.unescape(link[1])))
    for action, body in re.findall(
        r'(?s)method="post" action="([^"]*)">(.*?)</form>', response.text
    ):
        if re.search(f">{label}</button>", body):
            return await client.post(response.url.join(action), data=fields_of(body))
    raise AssertionError(f"Nothing is labelled {label!r} in: {text_of(response)}")
