"""A contender in a process of its own, told what to do through a pipe."""

import gc
import importlib
import multiprocessing
import os
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.model import Entrant, NotMeasured, TrialFailed

PATIENCE = 600


class Actor:
    def __init__(self, entrant: Entrant, dsn: str, start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.entrant = entrant
        self.dsn = dsn
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, entrant, dsn))
        self._process.start()
        theirs.close()

    def call(self, action: str | Callable[..., Any], *args: Any) -> Any:
        """Run the contender's method of that name, or `action(contender, *args)`."""
        self.ask(action, *args)
        return self.answer()

    def ask(self, action: str | Callable[..., Any], *args: Any) -> None:
        self._pipe.send((action, args))

    def has_answer(self, timeout: float) -> bool:
        return bool(self._pipe.poll(timeout))

    def answer(self) -> Any:
        if not self.has_answer(PATIENCE):
            raise TrialFailed(f"{self.entrant.label} gave no answer in {PATIENCE} s.")
        try:
            value, failure = self._pipe.recv()
        except EOFError:
            raise TrialFailed(f"The process of {self.entrant.label} died.") from None
        if failure:
            raise failure
        return value

    def answer_and_peak_memory(self) -> tuple[Any, float]:
        """The answer, and the most resident megabytes seen while waiting for it."""
        import psutil  # Actors import this module too, and their memory is measured.

        process = psutil.Process(self._process.pid)
        deadline = time.monotonic() + PATIENCE
        peak = 0
        while not self.has_answer(0.05) and time.monotonic() < deadline:
            peak = max(peak, process.memory_info().rss)
        return self.answer(), max(peak, process.memory_info().rss) / 1e6

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(pipe: Connection, entrant: Entrant, dsn: str) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        module = importlib.import_module(f"benchmarks.contenders.{entrant.module}")
        contender = module.Queue(dsn, **entrant.options)
        # Or each collection would walk the other contenders' preloaded modules.
        gc.freeze()
        pipe.send((None, None))
        while True:
            action, args = pipe.recv()
            if isinstance(action, str):
                pipe.send((getattr(contender, action)(*args), None))
            else:
                pipe.send((action(contender, *args), None))
    except (EOFError, KeyboardInterrupt):
        pass
    except NotMeasured as reason:
        pipe.send((None, reason))
    except Exception:
        pipe.send((None, TrialFailed(f"{entrant.label} failed:\n{traceback.format_exc()}")))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
