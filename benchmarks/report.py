"""Samples, summed up as Markdown that also reads well in a terminal."""

from dataclasses import asdict
from statistics import median

from tabulate import tabulate

from benchmarks.entrants import SETTINGS
from benchmarks.model import Group, Measure, Scale, Trial
from benchmarks.runner import Results

TIMES = "\N{MULTIPLICATION SIGN}"
METHOD = (
    "Contenders take turns, round by round, each time in new processes and on a new store. A "
    "figure is the median of the rounds, then ± half their range. A ratio is the median of each "
    "round's ratio. Jobs do nothing, and carry 100 bytes. liteq has its default settings, unless "
    "a row says otherwise. The store's count of jobs is checked after each sample."
)


class Row:
    """What was found for one measure."""

    def __init__(self, measure: Measure, results: Results) -> None:
        self.measure = measure
        self._results = results

    @property
    def score(self) -> float | None:
        """What the target applies to."""
        if self.measure.baseline:
            return self._ratio(self.measure.baseline)
        values = self._values(self.measure.subject)
        return median(values) if values else None

    @property
    def met(self) -> bool | None:
        target = self.measure.target
        if target is None or self.score is None:
            return None
        return self.score >= target if self.measure.figure.more_is_better else self.score <= target

    @property
    def score_unit(self) -> str:
        return TIMES if self.measure.baseline else self.measure.figure.unit

    @property
    def target_text(self) -> str:
        if self.measure.target is None:
            return ""
        sign = "≥" if self.measure.figure.more_is_better else "≤"
        return f"{sign} {self.measure.target:g}{self.score_unit}"

    @property
    def verdict(self) -> str:
        return {True: "met", False: "missed", None: ""}[self.met]

    def lines(self) -> list[dict[str, str]]:
        """One line with the target, and one more for each further contender."""
        measure = self.measure
        first = {
            "Measure": measure.title,
            "liteq": self._text(measure.subject),
            **self._against(measure.baseline),
            "Target": self.target_text,
            "Result": self.verdict,
        }
        return [first, *(self._against(each) for each in measure.others if each in self._results)]

    def _against(self, trial: Trial | None) -> dict[str, str]:
        if trial is None or trial not in self._results:
            return {"Against": "", "Ratio": ""}
        ratio = self._ratio(trial)
        return {
            "Against": f"{trial.entrant.label}: {self._text(trial)}",
            "Ratio": "" if ratio is None else f"{ratio:.2f}{TIMES}",
        }

    def _values(self, trial: Trial) -> list[float]:
        samples = self._results[trial].samples if trial in self._results else []
        return [sample[self.measure.figure.key] for sample in samples]

    def _ratio(self, trial: Trial) -> float | None:
        rounds = zip(self._values(self.measure.subject), self._values(trial), strict=False)
        ratios = [ours / theirs for ours, theirs in rounds if theirs]
        return median(ratios) if ratios else None

    def _text(self, trial: Trial) -> str:
        if not (values := self._values(trial)):
            return self._results[trial].absence if trial in self._results else ""
        figure = _number(median(values)) + self.measure.figure.unit
        if len(values) == 1 or not median(values):
            return figure
        return f"{figure} ±{(max(values) - min(values)) / 2 / median(values):.0%}"


def heading(scale: Scale, environment: dict[str, str]) -> str:
    facts = "\n".join(f"- {name}: {value}" for name, value in environment.items())
    return f"# Benchmarks\n\n{METHOD.format_map(asdict(scale))}\n\n{facts}\n"


def section(group: Group, rows: list[Row], scale: Scale) -> str:
    method = group.method.format_map(asdict(scale))
    table = _table([line for row in rows for line in row.lines()])
    return f"## {group.title}\n\n{method}\n\n{table}\n"


def settings(modules: set[str]) -> str:
    chosen = {name.replace("_", " "): text for name, text in SETTINGS.items() if name in modules}
    return "## Contenders\n\n" + "".join(f"- **{name}.** {chosen[name]}\n" for name in chosen)


def _table(rows: list[dict[str, str]]) -> str:
    columns = [column for column in rows[0] if any(row.get(column) for row in rows)]
    cells = [[row.get(column, "") for column in columns] for row in rows]
    return tabulate(cells, columns, tablefmt="github", disable_numparse=True)


def _number(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
