"""The application whose jobs are in the dumps. Add to it, but keep what old dumps name."""

import enum
import os
import signal
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic

import liteq

# Each dump was made within a minute of this, on the store's clock.
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)

VALUES = {
    "json": [None, True, -7, 1.5, "it's 100% \\ ü ☃\n\0"],
    "numbers": (2**70, float("inf"), Decimal("19.90")),
    "bytes": [b"\0\xff", bytearray(b"ab"), "\ud800"],
    "sets": [{1}, frozenset({"a"})],
    "keys": [{1: "one", (2, 3): "pair"}, {"~int": "no tag"}],
    "times": [date(2024, 2, 29), time(23, 59), timedelta(days=1, microseconds=5), NOON],
    "zoned": datetime(2025, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    "uuid": UUID(int=7),
}

LONG = "news " * 800  # It is stored apart from its job.


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Sku(str):
    pass


class Address(msgspec.Struct):
    city: str


class Customer(pydantic.BaseModel):
    name: str
    vip: bool = False


class Site(pydantic.BaseModel):
    url: pydantic.HttpUrl


@dataclass
class Order:
    sku: Sku
    size: Size
    address: Address
    customer: Customer
    site: Site


ORDER = Order(
    Sku("A-1"), Size.LARGE, Address("Oslo"), Customer(name="Ann"), Site(url="https://example.com/")
)


def echo(value):
    return value


def ship(order: Order) -> Order:
    return order


def flaky():
    if liteq.current_job().attempt == 1:
        raise ConnectionError("try later")
    return "second try"


def doomed(key):
    raise KeyError(key)


def total():
    return sum(parent.result() for parent in liteq.current_job().parents)


def fulfil():
    job = liteq.current_job()
    charge = job.step("charge", echo, ("charged in attempt", job.attempt))
    if job.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return charge, job.step("mail", echo, ("mailed in attempt", job.attempt))


def export():
    liteq.current_job().progress(3, 4)
    raise liteq.Abort("no such account")


def open_shop(dsn, now, **options):
    """An App whose store's clock reads `now`."""
    app = liteq.App(dsn, **options)
    for fn in (ship, total, fulfil, export):
        app.task(fn, name=fn.__name__)
    task = app.task(echo, name="echo")
    app.task(flaky, name="flaky", backoff=1800)
    app.task(doomed, name="doomed", retries=1, backoff=0)
    app.task(echo, name="reindex", unique=True)
    app.task(echo, name="pinned", worker=1)
    app.task(echo, name="sync", limit=liteq.Limit(1, "10/h", key=lambda value: value[0]))
    app.cron("0 3 * * *", tz="Europe/Berlin", name="nightly", args=["night"])(task)
    app.every(3600, name="hourly", args=["hour"])(task)
    set_clock(app, now)
    return app


def set_clock(app, now):
    store = app._core.store
    store.database.clock_offset += now.timestamp() - store.now()
