"""`liteq worker`."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack

import click

from liteq._client.app import App
from liteq._client.target import load_app
from liteq._errors import ConfigError
from liteq._util.checks import integer
from liteq._util.notation import parse_duration, read_variable
from liteq._worker.embedded import with_default_drain
from liteq._worker.logs import CommandHandler
from liteq._worker.options import WorkerOptions, refuse_fixed_slot, resolve
from liteq._worker.signals import obey_sigterm_as_first_process
from liteq._worker.worker import Worker

F = TypeVar("F", bound=Callable[..., Any])

_RELOAD_DRAIN = 1.0

# As click's `obj`: the application is loaded already, and its command line can be run again.
START_ANEW = "start each process anew"


def _duration(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    return None if text is None else parse_duration(text, parameter.opts[0], short=True)


def _duration_option(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, metavar="SECONDS", callback=_duration, help=help)


@click.command()
@click.argument("target", metavar="MODULE:APP")
@click.option("--concurrency", type=int, metavar="N", help="Jobs at once in each process. [10]")
@click.option("--processes", type=int, metavar="N", help="Keep this many processes running. [1]")
@click.option("--queues", metavar="A,B", help="Serve only these queues, or * for all. [all]")
@click.option("--burst", is_flag=True, help="Fire no schedules, and exit when no job can run.")
@click.option("--reload", is_flag=True, help="Restart when a file changes. For development.")
@click.option("--schedule", metavar="FILE", multiple=True, help="Load a YAML schedule file.")
@_duration_option("--poll-interval", "Look for jobs this often, even with no wakeup. [5]")
@_duration_option("--heartbeat-interval", "Report to the store this often. [10]")
@_duration_option("--stale-after", "Count as dead after so long with no report. [60]")
@_duration_option("--drain-timeout", "Wait this long for running jobs on a stop. [25]")
@click.option("--prefetch", type=int, metavar="N", help="Quick jobs to claim ahead, at most. [500]")
@click.option("--max-child-jobs", type=int, metavar="N", help="Replace a child after N jobs.")
@click.option("--max-child-memory", metavar="SIZE", help="Or once it holds this much, as in 500MB.")
@click.option("--loop", type=click.Choice(["asyncio", "uvloop", "trio"]), help="For async jobs.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    envvar="LITEQ_LOG_LEVEL",
    help="Unless the application configures logging itself. [info]",
)
@click.pass_context
def worker(context: click.Context, /, target: str, **options: Any) -> None:
    """Run the jobs and schedules of an App, such as myapp:jobs.

    The store is the App's: the DSN that it was given, else LITEQ_DSN, else liteq.db.
    """
    run(target, anew=context.obj == START_ANEW, **options)


def run(
    source: App | str,
    *,
    processes: int | None = None,
    reload: bool = False,
    burst: bool = False,
    schedule: Sequence[str] = (),
    log_level: str = "info",
    anew: bool = False,
    **options: Unpack[WorkerOptions],
) -> None:
    """All that the command does, for an App or for its "module:attribute"."""
    obey_sigterm_as_first_process()
    count = _process_count(processes)
    target = source if isinstance(source, str) else None

    def load() -> Worker:
        app = load_app(source) if isinstance(source, str) else source
        # After the import, so that the application's own set-up comes first.
        logging.basicConfig(level=log_level.upper(), handlers=[CommandHandler()])
        for path in schedule:
            app.load_schedule(path)
        runner = Worker(app, **(with_default_drain(options, _RELOAD_DRAIN) if reload else options))
        runner._target = target
        return runner

    if count == 1 and not reload:
        load().run(burst=burst)
        return

    from liteq._supervisor import child, supervisor
    from liteq._supervisor.reload import Watcher, sources_of

    if pipe := child.inherited_pipe():
        child.serve(pipe, load, burst=burst)
    if reload and burst:
        raise ConfigError("--reload runs until it is stopped, and --burst does not. Choose one.")
    if count > 1:
        refuse_fixed_slot("--processes")
    supervisor.require_fork()
    resolve(options)
    if not supervisor.log.hasHandlers():
        # Not on the root logger, which the children inherit and the application may set up.
        supervisor.log.addHandler(CommandHandler())
        supervisor.log.setLevel(log_level.upper())
    edits = None
    if reload:
        edits = Watcher([".", *schedule, *(sources_of(target) if target else ())])
    supervisor.Supervisor(load, count, burst=burst, watcher=edits, anew=anew or reload).run()


def _process_count(given: int | None) -> int:
    if given is not None:
        return integer(given, "--processes", least=1)
    text = read_variable("LITEQ_PROCESSES") or "1"
    return integer(int(text) if text.isdecimal() else text, "LITEQ_PROCESSES", least=1)
