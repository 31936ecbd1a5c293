"""The options that choose jobs."""

import functools
from collections.abc import Callable
from typing import Any

import click

from liteq._admin.filters import read_filter, read_items, read_states
from liteq._cli.common import say
from liteq._util.notation import parse_duration

_NAMES = (
    *("queue", "task", "error", "containing", "error_containing"),
    *("unique_key", "parent", "before", "above"),
)


def with_filter(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes the command `where`. It takes in any ids and bounds on them."""

    @click.option(
        "--state", multiple=True, help="waiting, ready, running, done, dead or cancelled; or a,b."
    )
    @click.option("--queue", help="In this queue.")
    @click.option("--task", help="Of the task with this name. Its module may be left out.")
    @click.option("--tag", multiple=True, help="With this tag. Repeat it to require several.")
    @click.option("--error", metavar="CLASS", help="Dead of this error, such as TimeoutError.")
    @click.option("--error-containing", help="With this text in the latest error.")
    @click.option("--containing", help="With this text in the arguments.")
    @click.option("--unique-key", metavar="KEY", help="With this unique key.")
    @click.option("--parent", type=int, metavar="ID", help="After this job, or gathered by it.")
    @click.option("--metadata", metavar="NAME=VALUE", multiple=True, help="With this metadata.")
    @click.option("--older-than", metavar="7d", help="Finished, or else enqueued, so long ago.")
    @functools.wraps(command)
    def run(older_than: str | None, **options: Any) -> None:
        given = {name: options.pop(name, None) for name in _NAMES}
        given["ids"] = options.pop("ids", None) or None
        given["tag"] = options.pop("tag") or None
        given["state"] = read_states(options.pop("state"))
        given["metadata"] = read_items(options.pop("metadata"), "--metadata") or None
        if older_than is not None:
            given["older_than"] = parse_duration(older_than.removesuffix(" ago"), "--older-than")
        for name in ("queue", "task", "error"):
            if {"*", ","} & set(given[name] or ""):
                say(
                    f"--{name} takes one exact name: * and commas have no special meaning.",
                    err=True,
                )
        command(where=read_filter(given), **options)

    return run
