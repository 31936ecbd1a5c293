"""FastAPI's `on_event` handlers run once each, beside liteq's lifespan."""

from contextlib import nullcontext

import pytest
from fastapi import APIRouter, FastAPI

from liteq.contrib.asgi import lifespan
from tests.contrib.test_asgi import CLEAN, serve, types
from tests.support.helpers import sqlite_only

pytestmark = [sqlite_only, pytest.mark.filterwarnings(r"ignore:\s*on_event is deprecated")]

AROUND_THE_WORKER = ["app up", "worker up", "worker down", "app down"]


@pytest.fixture
def events(app):
    events = []

    @app.worker_lifespan
    def note():
        events.append("worker up")
        yield
        events.append("worker down")

    return events


def with_handlers(owner, name, events):
    @owner.on_event("startup")
    async def up():
        events.append(f"{name} up")

    owner.on_event("shutdown")(lambda: events.append(f"{name} down"))
    return owner


def test_the_worker_runs_between_the_handlers(app, events):
    web = with_handlers(FastAPI(lifespan=lifespan(app)), "app", events)
    assert types(serve(web)[0]) == CLEAN
    assert events == AROUND_THE_WORKER


def test_an_included_routers_handlers_are_not_repeated(app, events):
    web = with_handlers(FastAPI(lifespan=lifespan(app)), "app", events)
    outer = APIRouter()
    outer.include_router(with_handlers(APIRouter(), "inner", []))
    web.include_router(with_handlers(APIRouter(), "router", events))
    web.include_router(outer)
    serve(web)
    assert events == ["app up", "worker up", "router up", "router down", "worker down", "app down"]


def test_on_a_router_the_lifespan_leaves_them_to_the_application(app, events):
    web = with_handlers(FastAPI(), "app", events)
    web.include_router(APIRouter(lifespan=lifespan(app)))
    serve(web)
    assert events == AROUND_THE_WORKER


def test_an_applications_own_lifespan_replaces_them_as_ever(app, events):
    serve(with_handlers(FastAPI(lifespan=lifespan(app, lambda _: nullcontext())), "app", events))
    assert events == ["worker up", "worker down"]
