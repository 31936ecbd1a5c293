"""What a worker knows of how it looks to its peers, when a network lies between them."""

import math
from collections.abc import Callable


class Contact:
    """Owns the times, on the monotonic clock, since which a worker may look dead to its peers.

    The store thread writes them, and any thread may read them.
    """

    def __init__(self) -> None:
        # When its last heartbeat was sent, or the server was last found down for everyone.
        self.silent_since = math.inf
        # When peers may first have seen its lock free, while its row says that it holds one.
        self.unlocked_since = math.inf
        # Has the lock's session been closed, although the store thread has yet to notice?
        self.has_hung_up: Callable[[], bool] = lambda: False
