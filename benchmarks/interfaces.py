"""What a learner waits for: commands, predictions, the checker and the playground."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
from nbclient import NotebookClient
from torch import Tensor

import handgrad
from benchmarks.measuring import ROOT, Comparison, create_python_job, measure_seconds
from benchmarks.training import HEADLINE, run
from handgrad import catalog
from handgrad.playground import retrain_and_draw

TRAIN = str(ROOT / "train.py")
IMPORT = create_python_job("-c", "import lightning")
SCIKIT_LEARN_SCRIPT = """
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
x, y = load_digits(return_X_y=True)
options = dict(solver="sgd", momentum=0, alpha=0, batch_size=32, learning_rate_init=0.1)
MLPClassifier((25, 15), max_iter=200, n_iter_no_change=200, **options).fit(x / 16, y)
"""


def compare_lectures() -> Iterator[Comparison]:
    (importing,) = measure_seconds(IMPORT)
    for entry in catalog.list_lectures():
        (actual,) = measure_seconds(create_python_job(TRAIN, f"lecture={entry.number}"), repeats=1)
        limit = 2 if entry.number == "05" else 5 if entry.number < "16" else 15
        yield Comparison(
            f"train.py lecture={entry.number}", actual, "import lightning", importing, at_most=limit
        )
    for number in ("05", "11"):
        (path,) = (ROOT / "lectures" / "notebooks").glob(f"{number}_*.ipynb")
        notebook = nbformat.read(path, 4)
        notebook.cells = [cell for cell in notebook.cells if "%tensorboard" not in cell.source]
        (actual,) = measure_seconds(NotebookClient(notebook, timeout=600).execute, repeats=1)
        yield Comparison(
            f"notebook {number}, all cells but TensorBoard", actual, "import lightning", importing
        )
    settings = HEADLINE | {"lecture": 11, "gradient": "manual", "plots": "false"}
    actual, script = measure_seconds(
        create_python_job(TRAIN, *(f"{name}={value}" for name, value in settings.items())),
        create_python_job("-Wignore", "-c", SCIKIT_LEARN_SCRIPT),
        repeats=2,
    )
    yield Comparison("64-25-15-10 on digits, as a command", actual, "a scikit-learn script", script)
    yield Comparison("train.py --help", measure_seconds(create_python_job(TRAIN, "--help"))[0])


def compare_prediction() -> Iterator[Comparison]:
    directory = run("05").folder
    table = handgrad.dataset("breast_cancer").frame()
    for rows in (100, 100_000):
        table.sample(rows, replace=True, random_state=0).to_csv("new.csv", index=False)
        actual, reading = measure_seconds(
            lambda: handgrad.load(directory).predict("new.csv"), lambda: pd.read_csv("new.csv")
        )
        yield Comparison(f"load and predict {rows:,} rows, in Python", actual, "read_csv", reading)
        actual, importing = measure_seconds(
            create_python_job(TRAIN, f"load={directory}", "predict=new.csv"), IMPORT, repeats=1
        )
        yield Comparison(
            f"the same {rows:,} rows, as a command", actual, "import lightning", importing
        )


def compare_checker() -> Iterator[Comparison]:
    def summed(params: dict[str, Tensor], x: Tensor, y: Tensor) -> dict[str, Tensor]:
        error = (x @ params["W"] + params["b"]).sigmoid() - y
        return {"W": x.T @ error, "b": error.sum(0)}

    yield Comparison(
        "check a wrong gradient, in Python",
        measure_seconds(lambda: handgrad.check("05", summed), repeats=1)[0],
    )
    Path("class").mkdir()
    for student in range(60):
        Path(f"class/{student}.py").write_text(
            "def gradients(params, x, y):\n"
            "    error = ((x @ params['W'] + params['b']).sigmoid() - y) / len(x)\n"
            "    return {'W': x.T @ error, 'b': error.sum(0)}\n"
        )
    for task, path in (("a file", "class/0.py"), ("a directory of 60", "class")):
        actual, importing = measure_seconds(
            create_python_job(TRAIN, "lecture=05", f"check={path}"), IMPORT, repeats=1
        )
        yield Comparison(
            f"check {task}, as a command", actual, "import lightning", importing, at_most=4
        )


def compare_playground() -> Iterator[Comparison]:
    generator = random.Random(0)
    for entry in catalog.list_lectures():
        if controls := entry.load().playground:
            choices = [{k: generator.choice(v) for k, v in controls.items()} for _ in range(8)]
            times = measure_seconds(
                *(partial(retrain_and_draw, entry.number, **choice) for choice in choices),
                repeats=1,
            )
            yield Comparison(
                f"playground {entry.number}, median of 8 choices", float(np.median(times))
            )
            yield Comparison(f"playground {entry.number}, slowest of them", max(times))
