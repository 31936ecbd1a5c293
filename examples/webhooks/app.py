"""A webhook service for many tenants. None of them can crowd out the others."""

import json
import os
import urllib.request
from collections import Counter
from typing import Any

from flask import Flask, abort, request

import liteq

RECEIVER_URL = os.environ.get("RECEIVER_URL", "http://127.0.0.1:9000")
PLANS = {"acme": "business", "globex": "business", "tiny": "free"}
PLACES = {"free": 1, "business": 4}

app = Flask(__name__)
jobs = liteq.App()  # The store is LITEQ_DSN, or else ./liteq.db.

by_plan = liteq.Limit(running=lambda tenant: PLACES[PLANS[tenant]], key=lambda tenant: tenant)
whole_receiver = liteq.Limit(running=6, rate="200/s", name="receiver")


def post(path: str, body: object) -> None:
    headers = {"Content-Type": "application/json"}
    call = urllib.request.Request(f"{RECEIVER_URL}/{path}", json.dumps(body).encode(), headers)
    urllib.request.urlopen(call, timeout=5).close()  # It raises on a 4xx or 5xx.


@jobs.task(fair=lambda tenant: tenant, limit=[by_plan, whole_receiver])
def deliver(tenant: str, event: Any) -> None:
    job = liteq.current_job()
    # A job can run more than once, so the receiver gets an id to tell a repeat by.
    job.step("post", post, f"events/{tenant}", {"id": job.id, "event": event})
    report_usage.enqueue(tenant)


@jobs.batched(size=50, max_wait=1)
def report_usage(tenants: list[str]) -> None:
    """One call to the billing system for up to 50 deliveries."""
    post("usage", Counter(tenants))


@jobs.task(debounce=1, max_wait=10, unique_key=lambda tenant: tenant, limit=whole_receiver)
def publish_profile(tenant: str, profile: Any) -> None:
    """Of many quick edits only the last is sent, and an edit during the call is sent after it."""
    post(f"profiles/{tenant}", profile)


@jobs.task(limit=whole_receiver)
def send_digest(tenant: str) -> None:
    post(f"digests/{tenant}", {"for": liteq.current_job().scheduled_at.isoformat()})


@app.url_value_preprocessor
def refuse_unknown_tenants(endpoint: str | None, values: dict[str, Any] | None) -> None:
    if values and values.get("tenant") not in PLANS:
        abort(404)


@app.errorhandler(liteq.ConfigError)
def explain_refusal(error: liteq.ConfigError):
    return {"error": str(error)}, 400


@app.post("/<tenant>/events")
def take_events(tenant: str):
    if not isinstance(events := request.json, list):
        return {"error": "Send a list of events."}, 400
    made = jobs.enqueue_many(deliver.prepare(tenant, event) for event in events)
    return {"jobs": len(made)}, 202


@app.put("/<tenant>/profile")
def edit_profile(tenant: str):
    return {"job": publish_profile.enqueue(tenant, request.json).id}, 202


@app.put("/<tenant>/digest")
def schedule_digest(tenant: str):
    cron, zone = request.args["cron"], request.args.get("tz", "UTC")
    jobs.schedule(f"digest:{tenant}", send_digest.prepare(tenant), cron=cron, tz=zone)
    return {"cron": cron, "tz": zone}


@app.delete("/<tenant>/digest")
def stop_digest(tenant: str):
    return {"removed": jobs.unschedule(f"digest:{tenant}")}
