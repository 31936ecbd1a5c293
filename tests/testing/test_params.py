from liteq.testing import Sandbox
from tests.support.helpers import sqlite_only


@sqlite_only
def test_an_enqueued_call_has_its_arguments_by_name(app, echo):
    with Sandbox(app) as sandbox:
        echo.enqueue(7)
        assert sandbox.assert_enqueued(echo, 7).info.params == {"value": 7}
