"""A worker's listener without the worker."""

import socket
from contextlib import closing, contextmanager

from liteq._model.stored import NO_WAKEUP
from tests.support.helpers import wait_for


@contextmanager
def listening(store, worker_id="ea"):
    waker, sender = socket.socketpair()
    with waker, sender, closing(store.database.listen(worker_id, waker.fileno())) as listener:
        yield listener


def hear(listener, wanted):
    """Every wake-up up to the wanted one."""
    heard = NO_WAKEUP

    def listen():
        nonlocal heard
        heard |= listener.wait(0.05)
        return wanted in heard

    wait_for(listen)
    return heard
