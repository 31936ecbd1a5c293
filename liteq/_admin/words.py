"""Numbers, times and jobs as people read them."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from liteq._client.info import JobInfo
from liteq._model.job import State

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_NOUNS = {"d": "day", "h": "hour", "m": "minute", "s": "second"}


def span(seconds: float) -> str:
    """A duration, rounded to its two largest units, such as "3h 20m"."""
    if seconds < 0.9995:
        return f"{max(0.0, seconds) * 1000:.0f}ms"
    finest = 3600 if seconds >= 86400 else 60 if seconds >= 3600 else 1
    left = round(seconds / finest) * finest
    parts: list[str] = []
    for unit, size in _UNITS:
        if parts or left >= size:
            amount, left = divmod(left, size)
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(filter(None, parts[:2]))


def percentile(seconds: float | None) -> str:
    """In no more digits than a histogram can vouch for."""
    if seconds is None:
        return "-"
    if seconds < 0.001:
        return "<1ms"
    rounded = float(f"{seconds:.2g}")
    return f"{rounded:g}s" if 1 <= rounded < 60 else span(rounded)


def rate(per_minute: float) -> str:
    return f"{per_minute:,.0f}" if per_minute >= 10 else f"{per_minute:.2g}"


def relative(at: datetime, now: datetime) -> str:
    ahead = (at - now).total_seconds()
    if abs(ahead) < 1:
        return "now"
    return f"in {span(ahead)}" if ahead > 0 else f"{span(-ahead)} ago"


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def weekday_and_moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%a} {moment(at)}"


def timing(stored: str) -> str:
    """A schedule's timing, with "every 604800s" as "every 7 days". Nothing is rounded away."""
    if not (whole := re.fullmatch(r"every ([1-9][0-9]{0,14})s", stored)):
        return stored
    left, parts = int(whole[1]), []
    for unit, size in _UNITS:
        amount, left = divmod(left, size)
        parts += [counted(amount, _NOUNS[unit])] if amount else []
    text = " ".join(parts)
    return f"every {text.removeprefix('1 ') if len(parts) == 1 else text}"


def tally(
    counts: Mapping[State | None, int] | Mapping[State, int], noun: str, plural: str | None = None
) -> str:
    """Such as "3 parents: 2 done, 1 dead"."""
    states = ", ".join(f"{count:,} {state or 'no longer kept'}" for state, count in counts.items())
    return f"{counted(sum(counts.values()), noun, plural)}: {states}"


def state(job: JobInfo) -> str:
    return "cancelling" if job.cancelling else job.state


def counted(count: int, noun: str = "job", plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def some_of(named: Sequence[str], total: int) -> str:
    """Such as "a, b and 5 more"."""
    more = total - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more > 0 else "")


def progress(done: float, total: float | None, message: str | None = None) -> str:
    amount = f"{done:,.10g}" if total is None else f"{done:,.10g} of {total:,.10g}"
    return f"{amount}: {message}" if message else amount


def facts(job: JobInfo) -> dict[str, object]:
    """What is worth saying of a job, under the labels that the commands and the pages share."""
    named = {
        "Arguments": job.arguments or None,
        "Queue": job.queue,
        "Priority": job.priority,
        "Attempts": job.attempts,
        "Crashes": job.crashes or None,
        "Worker": job.worker,
        "Pinned to": job.pin and f"slot {job.pin}",
        "Unique key": job.unique_key,
        "Schedule": job.schedule,
        "Gathered by": job.gathered_by and f"job {job.gathered_by}",
        "Tags": ", ".join(job.tags) or None,
        "Metadata": job.metadata or None,
    }
    return {label: value for label, value in named.items() if value is not None}


def times(job: JobInfo) -> dict[str, datetime]:
    named = {
        "Enqueued": job.enqueued_at,
        "Planned": job.scheduled_at if job.scheduled_at != job.enqueued_at else None,
        "Started": job.started_at,
        "Finished": job.finished_at,
        "Due": job.due_at if job.due_at != job.scheduled_at else None,
        "Expires": job.expires_at,
    }
    return {label: at for label, at in named.items() if at is not None}
