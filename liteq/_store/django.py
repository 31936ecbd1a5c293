"""What both databases need to serve as a store inside a Django project's own database."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from liteq._errors import SchemaError

# Gives the calling thread's open connection to the store, or None to have liteq use its own.
Borrow = Callable[[], Any]


def not_migrated(store: str) -> SchemaError:
    return SchemaError(
        f'{store} lacks liteq\'s tables. Put "liteq.contrib.django" in INSTALLED_APPS, and run '
        "`manage.py migrate`."
    )


@contextmanager
def naming_djangos_command(store: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        if "liteq migrate" not in str(error):
            raise
        raise not_migrated(store) from error
