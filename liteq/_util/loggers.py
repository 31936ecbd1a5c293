"""Keeping liteq's loggers working when the application configures logging."""

import logging
import sys

LOGGERS = ("liteq", "liteq.job", "liteq.schedule", "liteq.supervisor", "liteq.worker")


def keep_loggers_enabled() -> None:
    """By default `dictConfig` and `fileConfig` disable every logger that exists already.

    They may run at any time, and enabling ours again would also undo a `disabled = True` that was
    meant. So our loggers ignore that one assignment, when it comes from `logging.config`.
    """
    for logger in map(logging.getLogger, LOGGERS):
        base = type(logger)  # The application may have chosen a class.
        logger.__class__ = type(base.__name__, (base,), {"__setattr__": _set_unless_disabling})


def _set_unless_disabling(logger: logging.Logger, name: str, value: object) -> None:
    by_config = sys._getframe(1).f_globals.get("__name__") == "logging.config"
    if not (by_config and name == "disabled" and value):
        object.__setattr__(logger, name, value)
