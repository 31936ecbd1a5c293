import pytest

from liteq._client import options


@pytest.mark.parametrize(
    ("typed", "places"),
    [
        (options.TaskOptions, options.TASK),
        (options.JobOptions, options.USING),
        (options.ScheduleOptions, options.TASK | options.SCHEDULE),
    ],
)
def test_type_checkers_are_told_of_exactly_the_options_in_the_table(typed, places):
    assert typed.__annotations__.keys() == options.allowed(places).keys()
