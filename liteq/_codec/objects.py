"""Taking the application's own classes apart, and putting them together again."""

import dataclasses
import sys
from enum import Enum
from pathlib import PurePath
from typing import Any

import msgspec


def is_pydantic(cls: Any) -> bool:
    # No model can exist before pydantic is loaded, so there is never a reason to import it.
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return base is not None and isinstance(cls, type) and issubclass(cls, base)


def is_record(cls: type) -> bool:
    """Whether instances are stored field by field."""
    return (
        dataclasses.is_dataclass(cls)
        or issubclass(cls, msgspec.Struct)
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
        or is_pydantic(cls)
    )


def is_scalar_subclass(cls: type) -> bool:
    return issubclass(cls, str | int) and cls not in (str, int, bool)


def field_names(cls: Any) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if is_pydantic(cls):
        return list(cls.model_fields)
    return list(cls.__struct_fields__ if issubclass(cls, msgspec.Struct) else cls._fields)


def fields_of(record: Any) -> dict[str, Any]:
    """Fields that were never assigned, or are `msgspec.UNSET`, are left out."""
    cls = type(record)
    if is_pydantic(cls):
        # Not getattr, which warns about deprecated fields.
        held = vars(record)
        return {name: held[name] for name in field_names(cls) if name in held} | (
            record.model_extra or {}
        )
    return {
        name: value
        for name in field_names(cls)
        if (value := getattr(record, name, msgspec.UNSET)) is not msgspec.UNSET
    }


def build(cls: Any, fields: dict[str, Any], unset: list[str]) -> Any:
    pydantic = is_pydantic(cls)
    unknown = fields.keys() - field_names(cls)
    if unknown and not (pydantic and cls.model_config.get("extra") == "allow"):
        raise TypeError(f"it has no field {min(unknown)!r}")
    if pydantic:
        for name, field in cls.model_fields.items():
            if name not in fields and field.is_required():
                raise TypeError(f"it needs the field {name!r}")
        # The sender has run the validators, and a second run could change the values.
        return cls.model_construct(_fields_set=fields.keys() - unset, **fields)
    if not dataclasses.is_dataclass(cls):
        return cls(**fields)
    computed = {field.name for field in dataclasses.fields(cls) if not field.init}
    record = cls(**{name: fields[name] for name in fields.keys() - computed})  # type: ignore[operator]
    # __post_init__ may have changed values that it had already changed for the sender.
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def from_plain(cls: Any, value: Any) -> Any:
    """What a plain value means as a `cls`, by the rules of that class's own library."""
    if issubclass(cls, Enum):
        return cls(value)
    if is_pydantic(cls):
        return cls.model_validate(value)
    if (
        dataclasses.is_dataclass(cls)
        and type(value) is dict
        and (extra := unknown_keys(cls, value))
    ):
        raise TypeError(f"it has no field {extra[0]!r}")
    return msgspec.convert(value, cls, str_keys=True, dec_hook=_from_plain_field)


def _from_plain_field(cls: Any, value: Any) -> Any:
    if isinstance(cls, type) and issubclass(cls, PurePath):
        return cls(value)
    return cls.model_validate(value) if is_pydantic(cls) else value


def unknown_keys(cls: Any, value: Any) -> list[Any]:
    if type(value) is not dict or not is_record(cls):
        return []
    known = field_names(cls)
    return [key for key in value if key not in known]


def alike(sent: Any, got: Any) -> bool:
    """Equal and of the same type throughout, even for NaN and for classes with no `__eq__`."""
    cls = type(sent)
    if cls is not type(got):
        return is_scalar_subclass(cls) and bool(sent == got)
    if cls is list or cls is tuple:
        return len(sent) == len(got) and all(map(alike, sent, got))
    if cls is dict:
        return alike(list(sent), list(got)) and alike(list(sent.values()), list(got.values()))
    if is_record(cls):
        private = "__pydantic_private__"
        return alike(fields_of(sent), fields_of(got)) and (
            getattr(sent, private, None) == getattr(got, private, None)
        )
    return bool(sent == got or (sent != sent and got != got))
