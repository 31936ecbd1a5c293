"""Where a job's page draws the boxes of its workflow and the bars of its timeline."""

from dataclasses import dataclass
from itertools import groupby

from liteq._admin.timeline import Event
from liteq._admin.workflow import Workflow, WorkflowJob

_WIDTH, _HEIGHT = 188, 46
_BETWEEN_COLUMNS, _BETWEEN_ROWS = 44, 8


@dataclass(frozen=True)
class Box:
    job: WorkflowJob
    x: int
    y: int
    width: int = _WIDTH
    height: int = _HEIGHT


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    boxes: list[Box]
    lines: list[str]  # SVG paths, each from a parent to its dependant.


@dataclass(frozen=True)
class Stretch:
    """The time from the event before to this one. `start` and `length` are percentages."""

    event: Event
    seconds: float
    start: float
    length: float


def picture(workflow: Workflow) -> Picture:
    """A column for each generation."""
    columns = [list(jobs) for _, jobs in groupby(workflow.jobs, lambda job: job.generation)]
    rows = max(map(len, columns))
    across, down = _WIDTH + _BETWEEN_COLUMNS, _HEIGHT + _BETWEEN_ROWS
    boxes = {
        job.id: Box(job, column * across, row * down + (rows - len(jobs)) * down // 2)
        for column, jobs in enumerate(columns)
        for row, job in enumerate(jobs)
    }
    lines = [_line(boxes[parent], box) for box in boxes.values() for parent in box.job.parents]
    width, height = len(columns) * across - _BETWEEN_COLUMNS, rows * down - _BETWEEN_ROWS
    return Picture(width, height, list(boxes.values()), lines)


def _line(parent: Box, child: Box) -> str:
    start, end = parent.y + _HEIGHT // 2, child.y + _HEIGHT // 2
    bend = child.x - _BETWEEN_COLUMNS // 2
    across = f"M{parent.x + _WIDTH},{start} H{child.x - _BETWEEN_COLUMNS}"
    return f"{across} C{bend},{start} {bend},{end} {child.x},{end}"


def stretches(events: list[Event]) -> list[Stretch]:
    times = [(event.at - events[0].at).total_seconds() for event in events]
    scale = 99 / (times[-1] or 1)  # Room is left for the shortest bar to be seen at the end.
    return [
        Stretch(event, end - start, round(start * scale, 2), round((end - start) * scale + 1, 2))
        for event, start, end in zip(events, [0.0, *times], times, strict=False)
    ]
