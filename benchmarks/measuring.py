"""Timing, and the table row that each comparison prints."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPEAT_COUNT = 3


@dataclass(frozen=True)
class Comparison:
    """`actual` and `reference` are seconds, unless `unit` says otherwise. Less is better."""

    task: str
    actual: float
    reference_name: str = ""
    reference: float | None = None
    at_least: float | None = None  # the goal for reference / actual
    at_most: float | None = None  # the goal for actual / reference
    unit: str = "s"

    def format_cells(self) -> list[str]:
        actual = f"{_format_number(self.actual)} {self.unit}"
        if self.reference is None:
            return [self.task, actual, "", "", ""]
        cost, goal = self.actual / self.reference, ""
        ratio = f"{_format_number(1 / cost)}× as fast" if self.at_least else f"{cost:.2f}× as much"
        if self.at_least:
            goal = format_goal(f"≥ {self.at_least:g}", 1 / cost >= self.at_least)
        elif self.at_most:
            goal = format_goal(f"≤ {self.at_most:g}", cost <= self.at_most)
        reference = f"{self.reference_name}, {_format_number(self.reference)} {self.unit}"
        return [self.task, actual, reference, ratio, goal]


def format_goal(goal: str, is_met: bool) -> str:
    return f"{goal}: {'met' if is_met else 'MISSED'}"


def measure_seconds(*jobs: Callable[[], object], repeats: int = REPEAT_COUNT) -> list[float]:
    """Return each job's best wall time. The jobs alternate, so that system load affects all."""
    best = [float("inf")] * len(jobs)
    for _ in range(repeats):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def create_python_job(*arguments: str) -> Callable[[], str]:
    """Return a job that runs a new interpreter, and returns what it prints."""
    return lambda: subprocess.check_output([sys.executable, *arguments], encoding="utf-8")


def _format_number(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
