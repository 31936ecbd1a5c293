"""`liteq enqueue`."""

from datetime import datetime
from functools import partial
from typing import Any

import click

from liteq._cli.common import print_json, say, with_store
from liteq._client.app import App
from liteq._client.typed_in import Word, read_arguments, read_value
from liteq._errors import ArgumentError, ConfigError, did_you_mean
from liteq._util.notation import parse_duration, parse_time


@click.command()
@click.argument("task")
@click.argument("words", metavar="[VALUE | NAME=VALUE]...", nargs=-1)
@click.option("--queue", help="[the task's own with --app, or else default]")
@click.option("--priority", type=int, metavar="N", help="Higher runs first.")
@click.option("--delay", metavar="10m", help="Run it after so long.")
@click.option("--at", metavar="TIME", help="Run it at a time such as 2030-01-31T09:00Z.")
@click.option("--unique-key", metavar="KEY", help="Unless an unfinished job has this key.")
@click.option("--after", type=int, metavar="ID", multiple=True, help="Wait for this job.")
@click.option("--tag", "tags", multiple=True, help="To find it by. Repeat it for several.")
@with_store
def enqueue(
    app: App,
    as_json: bool,
    task: str,
    words: tuple[str, ...],
    delay: str | None,
    at: str | None,
    **options: Any,
) -> None:
    """Add a job. A value is JSON if it can be, unless its parameter asks for text."""
    core = app._core
    if core.definitions and task not in core.definitions:
        raise ConfigError(f"The App has no task {task!r}. {did_you_mean(task, core.definitions)}")
    planned = app.ref(task).using(
        delay=None if delay is None else parse_duration(delay.removeprefix("in "), "--delay"),
        run_at=None if at is None else _time(at),
        **options,
    )
    placed, named = _call(words)
    args, kwargs = read_arguments(core.definition(task), placed, named, core.config.max_payload)
    job = planned.enqueue(*args, **kwargs)
    if not core.definitions:
        _remark_on_changed_numbers([*placed, *named.values()])
    if as_json:
        print_json({"id": job.id, "duplicate": job.duplicate})
        return
    say(f"Job {job.id} has this key already." if job.duplicate else f"Enqueued job {job.id}.")
    workers = core.store.workers.live()
    known = {name for worker in workers for name in worker.profile.tasks}
    if workers and task not in known:
        say(f"No live worker knows the task {task!r}. {did_you_mean(task, known)}", err=True)


def _call(words: tuple[str, ...]) -> tuple[tuple[Word, ...], dict[str, Word]]:
    args, kwargs = [], {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (equals and name.isidentifier()):
            args.append(Word(word, partial(read_value, word)))
        elif name in kwargs:
            raise ArgumentError(f"The argument {name} is given twice. Give it once.")
        else:
            kwargs[name] = Word(value, partial(read_value, value))
    return tuple(args), kwargs


def _remark_on_changed_numbers(words: list[Word]) -> None:
    for word in words:
        if type(value := word.read()) is float and str(value) != word.text:
            advice = f"If it is text, write '\"{word.text}\"', or give --app."
            say(f"{word.text} was read as the number {value}. {advice}", err=True)


def _time(text: str) -> datetime:
    at = parse_time(text)
    if at is None or at.tzinfo is None:
        raise ConfigError(
            f"--at {text!r:.80} is not a time with its zone. Write it as 2030-01-31T09:00Z, "
            "'2030-01-31 09:00 UTC' or 2030-01-31T10:00+01:00."
        )
    return at
