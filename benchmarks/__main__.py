"""Run the named groups, or all of them, and print a Markdown table."""

import contextlib
import logging
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import deep, interfaces, models, scale, scores, training
from handgrad.errors import suggest_spelling
from handgrad.reporting.console import get_console

GROUPS: dict[str, Callable[[], Iterator[Any]]] = {
    function.__name__.removeprefix("compare_"): function
    for function in (
        *(training.compare_logistic, training.compare_network, training.compare_sweeps),
        *(training.compare_softmax, models.compare_svm, models.compare_forest),
        *(deep.compare_cnn, deep.compare_gpu, deep.compare_rnn, deep.compare_gan),
        *(scale.compare_scale, scale.compare_growth, scale.compare_saving),
        *(interfaces.compare_lectures, interfaces.compare_prediction, interfaces.compare_checker),
        *(interfaces.compare_playground, scores.compare_scores),
    )
}

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"There is no group {min(unknown)}. {suggest_spelling(min(unknown), GROUPS)}")
warnings.simplefilter("ignore")  # the reference libraries' warnings
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
get_console().print("| task | handgrad | beside | ratio | goal |\n|---|---|---|---|---|")
with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
    training.run("05", epochs=1, plots=True)  # to warm up the process
    for name in sys.argv[1:] or GROUPS:
        for comparison in GROUPS[name]():
            get_console().print(f"| {' | '.join(comparison.format_cells())} |", soft_wrap=True)
