"""What is different about a worker that lives in a web server's process."""

import sys

from liteq._client.app import App
from liteq._errors import ConfigError
from liteq._util.notation import read_variable
from liteq._worker import app_connections
from liteq._worker.options import WorkerOptions
from liteq._worker.worker import Worker

# gunicorn replaces a retiring process only when it has gone, so a drain there costs capacity.
SHORT_DRAIN = 5.0

# A server that preloads the application imports this module before it forks its workers.
app_connections.watch_forks()


def embedded_worker(app: App, options: WorkerOptions, target: str | None = None) -> Worker:
    """A worker that lets the server come up, whatever state the store is in."""
    if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("threading"):
        raise greenlets_error("gevent's monkey-patching")
    worker = Worker(app, **options)
    worker._target, worker._waits_for_store = target, True
    return worker


def greenlets_error(cause: str) -> ConfigError:
    return ConfigError(
        f"{cause} turns threads into greenlets, so a wait for the store would stall every request "
        "and a busy request would stop the heartbeats. Use sync or gthread workers, or only "
        "enqueue here and run `liteq worker` as a process of its own."
    )


def with_default_drain(options: WorkerOptions, default: float) -> WorkerOptions:
    """Change the default, which an option or LITEQ_DRAIN_TIMEOUT still overrides."""
    if options.get("drain_timeout") is None and not read_variable("LITEQ_DRAIN_TIMEOUT"):
        return {**options, "drain_timeout": default}
    return options
