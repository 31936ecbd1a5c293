"""Which job the running code belongs to."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from liteq._client.current_job import CurrentJob

current: "ContextVar[CurrentJob]" = ContextVar("liteq_job")
