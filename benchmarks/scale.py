"""Large inputs, and the growth of time and memory. Each side has a process of its own."""

import json
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.measuring import ROOT, Comparison, create_python_job, measure_seconds
from benchmarks.models import create_classes
from benchmarks.training import run
from handgrad.runner import LectureRunner

COLUMNS = 50
# Prints the seconds, and the peak memory above the imports, that the line `work` takes.
PROGRAM = """
import json, threading, time, psutil
{imports}
process, peaks = psutil.Process(), []
before = process.memory_info().rss
def watch():
    while True:
        peaks.append(process.memory_info().rss)
        time.sleep(0.005)
threading.Thread(target=watch, daemon=True).start()
start = time.perf_counter()
{work}
print(json.dumps([time.perf_counter() - start, max(peaks) - before]))
"""
HANDGRAD_PROGRAM = PROGRAM.format(
    imports="from handgrad import run", work='run("05", data="big.csv", quiet=True)'
)
REFERENCE_PROGRAM = PROGRAM.format(
    imports="import pandas; from sklearn.linear_model import LogisticRegression",
    work='x = pandas.read_csv("big.csv"); y = x.pop("y"); LogisticRegression().fit(x, y)',
)
GROWTH_SETUP = f"""
import sys; sys.path.append({str(ROOT)!r})
from benchmarks.models import create_classes
from benchmarks.training import run
table = create_classes({{rows}} // 2, 20)
"""


def compare_growth() -> Iterator[Comparison]:
    """Only the network is linear: a tree gets deeper, and a kernel matrix is quadratic."""
    for name, arguments, rows, limit in [
        ("network, 10 epochs", '"11", epochs=10, batch=64', 20_000, 12),
        ("100 trees", '"14", gradient=None', 20_000, None),
        ("RBF SVM", '"13"', 1000, None),
    ]:
        work = f'run({arguments}, data=table, split="none")'
        programs = (
            PROGRAM.format(imports=GROWTH_SETUP.format(rows=n), work=work)
            for n in (rows, 10 * rows)
        )
        small, large = (_measure_program(program) for program in programs)
        task = f"{name}, {10 * rows:,} × 20"
        yield Comparison(task, large[0], "a tenth", small[0], at_most=limit)
        megabytes = large[1] / 1e6, "a tenth", small[1] / 1e6
        yield Comparison("its peak memory", *megabytes, at_most=limit, unit="MB")


def compare_saving() -> Iterator[Comparison]:
    """The time includes every periodic checkpoint."""
    seconds, save = [], LectureRunner._save_checkpoint

    def measure_save(runner: LectureRunner) -> None:
        seconds.extend(measure_seconds(lambda: save(runner), repeats=1))

    table = create_classes(100_000, 20)
    with patch.object(LectureRunner, "_save_checkpoint", measure_save):
        (total,) = measure_seconds(
            lambda: run("14", data=table, split="none", gradient=None, out="saving"), repeats=1
        )
    yield Comparison("saving 100 trees, 200,000 × 20", sum(seconds), "the run", total, at_most=0.1)
    (path,) = Path("saving").rglob("checkpoint.pt")
    yield Comparison("its checkpoint", path.stat().st_size / 1e6, unit="MB")


def compare_scale() -> Iterator[Comparison]:
    small = list(_compare(100_000, "alike"))
    yield from small
    yield from (large := list(_compare(1_000_000, "alike")))
    yield Comparison("ten times the rows", large[0].actual, "a tenth", small[0].actual, at_most=12)
    yield from _compare(1_000_000, "unlike")


def _compare(rows: int, units: str) -> Iterator[Comparison]:
    """Columns in unlike units, from 0.1 to 1,000, cost LogisticRegression more iterations."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, COLUMNS))
    passed = x @ generator.normal(size=COLUMNS) + generator.logistic(size=rows) > 0
    x *= np.geomspace(0.1, 1000, COLUMNS) if units == "unlike" else 1
    table = pd.DataFrame(x.round(6)).add_prefix("x").assign(y=passed.astype(int))
    table.to_csv("big.csv", index=False)
    trials = [list(map(_measure_program, (HANDGRAD_PROGRAM, REFERENCE_PROGRAM))) for _ in range(3)]
    (actual, peak), (reference, _) = np.min(trials, axis=0)
    task, has_target = f"lecture 05, CSV of {rows:,} × {COLUMNS}, units {units}", rows == 10**6
    yield Comparison(
        task, actual, "read_csv + LogisticRegression", reference, at_most=2 * has_target
    )
    megabytes = peak / 1e6, "the table", x.nbytes / 1e6
    yield Comparison("its peak memory", *megabytes, at_most=4 * has_target, unit="MB")


def _measure_program(program: str) -> list[float]:
    return json.loads(create_python_job("-Wignore", "-c", program)())
