"""Paths arrive as paths."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import pydantic
import pytest

from liteq._codec import Signature, preview_call
from liteq._errors import ArgumentError, UnreadableJob
from tests.codec.test_codec import MAX, send, taking


@dataclass
class Upload:
    file: Path


class Scan(pydantic.BaseModel):
    file: Path | None = None
    data: Any = None


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Path, Path("in/a.png")),
        (Any, [Path(), Path("/"), Path("~/é"), Path("caf\udce9")]),
        (Any, {Path("a"): {Path("b")}}),
        (Any, (PurePosixPath("/b"), PureWindowsPath(r"C:\c"))),
        (Upload, Upload(Path("a"))),
        (Scan, Scan(file=Path("a"))),
        (Scan, Scan(data=[Path("a")])),
        (Path, "a string stays one"),
    ],
)
def test_a_path_travels_as_an_argument_and_as_a_result(annotation, value):
    signature = taking(annotation)
    assert repr(send(value, annotation)) == repr(value)
    assert repr(signature.decode_result(signature.encode_result(value, MAX))) == repr(value)


def test_its_stored_form_and_preview():
    payload = Signature("task").encode_call((Path("a.png"),), {}, MAX)
    assert payload == '[[{"~object":["pathlib.Path",{"text":"a.png"}]}],{}]'
    assert preview_call(payload) == "PosixPath('a.png')"


def test_a_model_with_a_path_is_still_written_by_pydantic():
    payload = taking(Scan).encode_call((Scan(file=Path("a")),), {}, MAX)
    assert payload == r'[[{"~pydantic":["Scan","{\"file\":\"a\",\"data\":null}"]}],{}]'


def test_a_path_and_its_text_are_different_calls():
    values = [Path("a/b"), Path("a//b/"), "a/b"]
    first, same, text = (taking().fingerprint((value,), {}) for value in values)
    assert first == same != text


def test_a_reference_can_send_a_path_field_as_text():
    assert send({"file": "a"}, Upload, Signature("task")) == Upload(Path("a"))
    with pytest.raises(ArgumentError, match="cannot be read as Upload"):
        send({"file": 1}, Upload, Signature("task"))


def test_a_subclass_is_refused():
    class Folder(type(Path())): ...

    with pytest.raises(ArgumentError, match="Make it a plain Path"):
        send(Folder("a"))


def test_a_stored_path_without_text_is_unreadable():
    with pytest.raises(UnreadableJob):
        taking().decode_call('[[{"~object":["pathlib.Path",{"text":1}]}],{}]')
