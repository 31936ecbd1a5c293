"""Prints how long the overview takes: `python page_timer.py DSN PAUSE`. It runs on any release."""

import asyncio
import json
import sys
import time
from statistics import mean

import httpx

import liteq
from liteq.contrib.web import dashboard

REQUESTS = 30  # At 2 s apart, the longest that a count is reused.


async def main(dsn: str, pause: float) -> None:
    transport = httpx.ASGITransport(dashboard(liteq.App(dsn), authorize=lambda request: True))
    times = []
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        (await client.get("/workers")).raise_for_status()  # Connects, and compiles the templates.
        for _ in range(REQUESTS):
            began = time.perf_counter()
            (await client.get("/")).raise_for_status()
            times.append(1000 * (time.perf_counter() - began))
            await asyncio.sleep(pause)
    print(json.dumps({"first": times[0], "open": mean(times)}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], float(sys.argv[2])))
