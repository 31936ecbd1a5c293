"""The `liteq` command."""

import importlib
import io
import re
import sys
from typing import Any

import click

from liteq._errors import LiteqError, did_you_mean
from liteq._util.text import printable

# Each command's module is imported only when it is used, which keeps a worker small.
_MODULES = {
    "worker": "worker",
    "status": "status",
    "jobs": "jobs",
    "show": "jobs",
    "schedules": "schedules",
    "enqueue": "enqueue",
    "signal": "signal",
    "retry": "change",
    "cancel": "change",
    "purge": "change",
    "pause": "change",
    "resume": "change",
    "web": "web",
    "health": "health",
    "doctor": "doctor",
    "backup": "doctor",
    "compact": "compact",
    "migrate": "migrate",
    "move": "move",
}


class _Commands(click.Group):
    """Imports each command when it is used, and prints liteq's errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"liteq._cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. {did_you_mean(args[0], _MODULES)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # click repeats a stray argument, which may be a DSN with its password.
            message = re.sub(r"://\S*[^\s)'.]", "://…", error.format_message())
            if message == error.format_message():
                raise
            raise click.UsageError(message, error.ctx) from None
        except LiteqError as error:
            raise click.ClickException(printable(str(error), keep="\n")) from error


@click.group("liteq", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="liteq-jobs")
@click.pass_context
def main(context: click.Context) -> None:
    """Run and operate a liteq job queue."""
    # Python does the same for stderr. A worker's stdout belongs to its jobs.
    if context.invoked_subcommand != "worker" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
