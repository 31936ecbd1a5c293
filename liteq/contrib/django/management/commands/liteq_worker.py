"""`manage.py liteq_worker`, with the options of `liteq worker`."""

import os
import sys
from argparse import ArgumentParser
from typing import Any

import click
from django.core.management.base import BaseCommand, CommandError

from liteq._cli.worker import START_ANEW, worker
from liteq._errors import ConfigError, LiteqError
from liteq._util.text import printable
from liteq._worker.options import resolve
from liteq.contrib.django import _checks, _settings

_OPTIONS = [param for param in worker.params if isinstance(param, click.Option)]


class Command(BaseCommand):
    help = "Run the project's tasks and schedules."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--backend", default="default", help="The entry in TASKS. [default]")
        for option in _OPTIONS:
            if option.is_flag:
                parser.add_argument(*option.opts, action="store_true", help=option.help)
            else:
                action = "append" if option.multiple else "store"
                parser.add_argument(
                    *option.opts, action=action, metavar=option.metavar, help=option.help
                )

    def execute(self, *args: str, **given: Any) -> Any:
        with _checks.for_concurrency(given.get("concurrency")):
            return super().execute(*args, **given)

    def check(self, *args: Any, **options: Any) -> None:
        with _checks.without_broken_entries() as broken:
            for alias, error in broken.items():
                self.stderr.write(printable(f"TASKS[{alias!r}] cannot be loaded: {error!r}"))
            super().check(*args, **options)

    def handle(self, *args: str, backend: str, **given: Any) -> None:
        arguments = [
            word for option in _OPTIONS for word in _spell(option, given[str(option.name)])
        ]
        try:
            _settings.read(backend)
            if (given["loop"] or resolve({}).loop) == "trio":
                raise ConfigError("Django does not run on trio. Use --loop asyncio or uvloop.")
            target = f"liteq.contrib.django.project:{backend}"
            start = START_ANEW if _is_whole_command_line() else None
            worker.main([target, *arguments], standalone_mode=False, obj=start)
        except click.ClickException as error:
            raise CommandError(error.format_message()) from error
        except LiteqError as error:
            raise CommandError(printable(str(error), keep="\n")) from error


def _is_whole_command_line() -> bool:
    """Running it again is then safe. A script that uses `call_command` may do more than that."""
    return sys.argv[1:2] == ["liteq_worker"] and os.path.exists(sys.argv[0])


def _spell(option: click.Option, given: Any) -> list[str]:
    """As on a command line, so that `liteq worker` does all the checking."""
    if option.is_flag:
        return option.opts[:1] if given else []
    values = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if values and not option.multiple:
        values = [",".join(map(str, values))]
    return [f"{option.opts[0]}={value}" for value in values]
