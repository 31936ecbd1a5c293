"""A liteq worker in each of gunicorn's WSGI workers."""

import math
import pkgutil
from collections.abc import Callable, MutableMapping
from typing import Any, Unpack

from liteq._client.target import load_app
from liteq._errors import ConfigError
from liteq._worker import app_connections
from liteq._worker.embedded import (
    SHORT_DRAIN,
    embedded_worker,
    greenlets_error,
    with_default_drain,
)
from liteq._worker.options import WorkerOptions, refuse_fixed_slot, resolve
from liteq._worker.worker import Worker

__all__ = ["install"]

_HOOKS = ("on_starting", "post_worker_init", "worker_int", "worker_abort", "worker_exit")
_BOOT_ERROR = 3  # The exit status that tells gunicorn's master not to try again.


def install(
    config: MutableMapping[str, Any], target: str, **worker_options: Unpack[WorkerOptions]
) -> None:
    """Call it at the end of `gunicorn.conf.py`: `install(globals(), "myapp:jobs")`.

    Hooks that are already defined still run. The options are those of `liteq.Worker`, except that
    `drain_timeout` defaults to 5 seconds, or less if gunicorn's own timeouts are short.
    """
    if not isinstance(config, MutableMapping):
        raise ConfigError(f"install() takes globals() first, not a {type(config).__name__}.")
    if not isinstance(target, str) or ":" not in target:
        raise ConfigError(
            f"install() cannot use {target!r}. Name the App in a string, such as 'myapp:jobs', so "
            "that each worker imports it for itself."
        )
    resolve(worker_options)
    hooks = _Hooks(config, target, worker_options)
    config.update({name: getattr(hooks, name) for name in _HOOKS})


class _Hooks:
    """Owns the liteq worker of one gunicorn process, and the hooks that start and stop it.

    gunicorn checks how many parameters a hook has, so each is spelled out.
    """

    def __init__(
        self, config: MutableMapping[str, Any], target: str, options: WorkerOptions
    ) -> None:
        self._earlier = {name: config.get(name) for name in _HOOKS}
        self._target = target
        self._options = options
        self._worker: Worker | None = None  # Stays None in the master, which calls worker_exit too.

    def on_starting(self, server: Any) -> None:
        self._chain("on_starting", server)
        try:
            self._options_under(server.cfg, server.worker_class)
        except ConfigError as error:
            server.log.critical("liteq: %s", error)
            raise SystemExit(1) from error
        app_connections.close_before_forking()  # Those that `preload_app` has opened.

    def post_worker_init(self, worker: Any) -> None:
        # post_fork would be too early: it precedes the drop of privileges and the app's import.
        self._chain("post_worker_init", worker)
        try:
            # A HUP may have changed the settings since on_starting.
            options = self._options_under(worker.cfg, type(worker))
            self._worker = embedded_worker(load_app(self._target), options, self._target)
            self._worker.start()
        except ConfigError as error:
            worker.log.critical("liteq: %s", error)
            raise SystemExit(_BOOT_ERROR) from error

    def worker_int(self, worker: Any) -> None:
        self._skip_drain()
        self._chain("worker_int", worker)

    def worker_abort(self, worker: Any) -> None:
        self._skip_drain()
        self._chain("worker_abort", worker)

    def worker_exit(self, server: Any, worker: Any) -> None:
        try:
            if self._worker:
                self._worker.stop()
        finally:
            self._chain("worker_exit", server, worker)

    def _skip_drain(self) -> None:
        # No waiting in a signal handler: the interrupted request may hold the store's lock.
        if self._worker:
            self._worker._ask_to_stop(0)

    def _chain(self, name: str, *args: Any) -> None:
        hook: Callable[..., object] | str | None = self._earlier[name]
        if hook is not None:
            (pkgutil.resolve_name(hook) if isinstance(hook, str) else hook)(*args)

    def _options_under(self, cfg: Any, worker_class: type) -> WorkerOptions:
        """Check gunicorn's final settings, which its command line can override."""
        refuse_fixed_slot("gunicorn")
        _check_class(worker_class)
        for name in ("post_worker_init", "worker_exit"):
            if not isinstance(getattr(getattr(cfg, name), "__self__", None), _Hooks):
                raise ConfigError(
                    f"{name} is defined after install(), and has replaced liteq's hook. Move "
                    "install() to the end of the file, and both will run."
                )
        # `timeout` bounds an exit after max_requests, and `graceful_timeout` one after a signal.
        limit = min(cfg.timeout or math.inf, cfg.graceful_timeout)
        options = with_default_drain(self._options, min(SHORT_DRAIN, limit / 3))
        if (drain := resolve(options).drain_timeout) and drain >= limit:
            raise ConfigError(
                f"drain_timeout={drain:g} is not below gunicorn's timeout={cfg.timeout} and "
                f"graceful_timeout={cfg.graceful_timeout}, so gunicorn would kill a draining "
                "worker. Lower it, or raise those."
            )
        return options


def _check_class(worker_class: type) -> None:
    lineage = {f"{base.__module__}.{base.__name__}" for base in worker_class.__mro__}
    if "gunicorn.workers.base_async.AsyncWorker" in lineage:  # gevent's and eventlet's base.
        raise greenlets_error(worker_class.__name__)
    if any(name.startswith(("uvicorn", "gunicorn.workers.gasgi")) for name in lineage):
        raise ConfigError(
            f"{worker_class.__name__} serves ASGI, and install() is for WSGI. Remove install(), "
            "and give the application liteq.contrib.asgi.lifespan(jobs), or wrap it with "
            "liteq.contrib.asgi.wrap(app, jobs)."
        )
