"""Only type-checked. Each `type: ignore` marks a mistake that the checker must report."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, assert_type

import liteq

jobs = liteq.App("jobs.db", keep=timedelta(days=1))


@jobs.task
def send(to: str, *, copies: int = 1) -> list[str]:
    return [to] * copies


@jobs.task(retries=2, backoff=liteq.exponential(first=1))
async def fetch(url: str) -> bytes:
    return url.encode()


@jobs.every(60, retries=1)
def tidy() -> int:
    return 0


@jobs.around_job
def hook(job: liteq.CurrentJob) -> Iterator[None]:
    yield


async def types_flow() -> None:
    assert_type(send("a"), list[str])
    assert_type(await fetch("a"), bytes)
    assert_type(send.enqueue("a", copies=2), liteq.Job[list[str]])
    assert_type(fetch.enqueue("a").result(), bytes)
    assert_type(await (await fetch.aenqueue("a")).aresult(timeout=1), bytes)
    assert_type(send.using(delay=1).using(priority=1).enqueue("a").result(), list[str])
    assert_type(jobs.enqueue_many(fetch.prepare(url) for url in "ab"), list[liteq.Job[bytes]])
    assert_type(await jobs.aenqueue_many([tidy.prepare()]), list[liteq.Job[int]])
    assert_type(jobs.ref("any").enqueue(1, b=2).result(), Any)
    assert_type(jobs.job(1).info().enqueued_at, datetime)
    assert_type(jobs.counts()["dead"], int)
    jobs.enqueue_many([send.prepare("a"), fetch.prepare("b")])
    async with liteq.Worker(jobs, 5, ["mail"], drain_timeout=timedelta(seconds=3)) as worker:
        assert_type(worker, liteq.Worker)


async def steps_in_a_transaction_keep_their_types(connection: object) -> None:
    async def load(url: str) -> bytes:
        return url.encode()

    joined = liteq.current_job().using(connection=connection)
    assert_type(joined.step("count", len, "abc"), int)
    assert_type(await joined.astep("load", load, "a"), bytes)
    assert_type(await joined.astep("count", len, "abc"), int)
    joined.step("count", len, 1)  # type: ignore[arg-type]


async def waits_keep_their_types() -> None:
    job = liteq.current_job()
    assert_type(job.gather("all", [send.prepare("a")]), list[list[str]])
    assert_type(await job.agather("all", [fetch.prepare("a")]), list[bytes])
    mixed = job.gather("all", [tidy.prepare()], return_exceptions=True)
    assert_type(mixed, list[int | liteq.LiteqError])
    assert_type(job.receive("when", type=datetime), datetime)
    assert_type(await job.areceive("any", timeout=timedelta(days=1)), Any)
    assert_type([info async for info in tidy.enqueue().awatch()], list[liteq.JobInfo])
    job.gather("all", [tidy])  # type: ignore[arg-type]


async def mistakes_are_caught() -> None:
    send.enqueue(1)  # type: ignore[arg-type]
    send.enqueue()  # type: ignore[call-arg]
    send.enqueue("a", copys=2)  # type: ignore[call-arg]
    send.prepare("a", copies="2")  # type: ignore[arg-type]
    send.using(delay=1).enqueue(None)  # type: ignore[arg-type]
    await fetch.aenqueue(b"a")  # type: ignore[arg-type]
    fetch.aenqueue("a")  # type: ignore[unused-coroutine]
    tidy.enqueue(1)  # type: ignore[call-arg]
    send.using(dealy=1)  # type: ignore[call-arg]
    send.using(run_at="noon")  # type: ignore[arg-type]
    jobs.task(retry=1)  # type: ignore[call-overload]
    jobs.enqueue_many(send.prepare("a"))  # type: ignore[arg-type]
    jobs.counts()["failed"]  # type: ignore[index]
    liteq.App(durability="off")  # type: ignore[arg-type]
    liteq.Worker(jobs, pol_interval=1)  # type: ignore[call-arg]
    liteq.Wroker  # type: ignore[attr-defined]  # noqa: B018


@jobs.batched(size=10, max_wait=timedelta(seconds=2), fair=lambda item: item)
def index(docs: list[int]) -> list[str | Exception]:
    return [str(doc) for doc in docs]


@jobs.batched
async def notify(users: list[str]) -> None: ...


@jobs.batched(limit=[liteq.Limit(running=lambda item: 1), liteq.Limit(rate=lambda item: "1/s")])
async def measure(texts: list[str]) -> list[int]:
    return [len(text) for text in texts]


async def a_batched_task_is_enqueued_with_one_item() -> None:
    assert_type(index.enqueue(1), liteq.Job[str])
    assert_type(index.using(delay=1).enqueue(1).result(), str)
    assert_type(await notify.aenqueue("a"), liteq.Job[None])
    assert_type(jobs.enqueue_many([measure.prepare("a")]), list[liteq.Job[int]])
    assert_type(liteq.current_job().items, list[liteq.Job[Any]])
    await notify(["a"])
    index([1])
    index(1)  # type: ignore[arg-type]
    index.enqueue([1])  # type: ignore[arg-type]
    jobs.batched(debounce=1)  # type: ignore[call-overload]
    jobs.task(size=1)  # type: ignore[call-overload]
    jobs.task(unique="running")  # type: ignore[call-overload]
