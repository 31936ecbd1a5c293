"""Arguments and results, to and from the JSON in the store. docs/values.md has the format."""

from liteq._codec.preview import preview_call, preview_value
from liteq._codec.signature import Signature, ValueCodec

__all__ = ["Signature", "ValueCodec", "preview_call", "preview_value"]
