from __future__ import annotations

import contextlib
import time
from statistics import quantiles
from typing import TYPE_CHECKING, Any

from benchmarks import workload
from benchmarks.entrants import LITEQ
from benchmarks.model import Entrant, Figure, Group, Measure, Sample, Trial, TrialFailed, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue

# More than any worker at concurrency 10 gets through.
JOBS_PER_SECOND = 100_000


def request_latency(bench: Bench, entrant: Entrant, worker: str | None = None) -> Sample:
    seconds = bench.scale.seconds
    jobs = int(JOBS_PER_SECOND * (seconds + 0.2)) if worker == "busy" else 0
    with bench.actors(entrant, 1) as [server]:
        if jobs:
            server.call(workload.fill, jobs)
        waits = _browse(server.call(_serve, worker), seconds)
        if jobs and not server.call("unfinished"):
            raise TrialFailed("The embedded worker ran out of jobs. Raise JOBS_PER_SECOND.")
    percentiles = quantiles(waits, n=100, method="inclusive")
    return {"median": 1000 * percentiles[49], "p99": 1000 * percentiles[98]}


def _browse(port: int, seconds: float) -> list[float]:
    from http.client import HTTPConnection

    waits: list[float] = []
    deadline = time.monotonic() + seconds
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as client:
        while time.monotonic() < deadline or len(waits) < 3:
            began = time.monotonic()
            client.request("GET", "/")
            with client.getresponse() as response:
                verify("as the HTTP status", response.status, 204)
            waits.append(time.monotonic() - began)
            time.sleep(0.001)
    return waits[1:]  # The first one also connects.


def _serve(queue: Queue, worker: str | None) -> int:
    """Start uvicorn in the background, and return its port."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import uvicorn

    async def serve() -> None:
        async with queue.worker() if worker else contextlib.nullcontext():
            await server.serve()

    queue.on_job = counter = workload.Counter(1)
    config = uvicorn.Config(_site, host="127.0.0.1", port=0, lifespan="off", log_level="error")
    config.load()
    server = uvicorn.Server(config)
    serving = ThreadPoolExecutor(1).submit(asyncio.run, serve())
    while not server.started:
        with contextlib.suppress(TimeoutError):
            serving.result(0.002)
    if worker == "busy":
        counter.wait(0)
    return int(server.servers[0].sockets[0].getsockname()[1])


async def _site(scope: Any, receive: Any, send: Any) -> None:
    await send({"type": "http.response.start", "status": 204, "headers": []})
    await send({"type": "http.response.body"})


SQLITE = LITEQ["sqlite"]
CASES = {
    "idle": ("an idle worker", SQLITE, "idle"),
    "sync": ("sync jobs flat out", SQLITE, "busy"),
    "async": ("async jobs flat out", SQLITE.using(body="async"), "busy"),
}

GROUP = Group(
    "web",
    "A web app with an embedded worker",
    "One client asks an empty ASGI app under uvicorn, over loopback. The default worker runs on "
    "the app's loop, on SQLite.",
    [
        Measure(
            f"web-{name}-{key}",
            f"Request beside {what}, {key}",
            Figure(key, " ms"),
            Trial(request_latency, entrant, {"worker": worker}),
            Trial(request_latency, SQLITE.using("no worker")),
        )
        for name, (what, entrant, worker) in CASES.items()
        for key in ("median", "p99")
    ],
    by_default=False,
)
