import json
import os
from functools import partial
from pathlib import Path

import pytest
import torch

import handgrad
from handgrad.cli import main

EVERY_MODEL = Path(__file__).with_name("lec99_every_model.py")
REAL_FILES = Path(os.environ.get("HANDGRAD_REAL_FILES", Path(__file__).with_name("real_files")))


@pytest.fixture
def run(tmp_path):
    """handgrad.run into a temporary directory, without figures or printing."""
    return partial(handgrad.run, out=tmp_path / "runs", plots=False, quiet=True)


@pytest.fixture
def train(run):
    """The same with a lecture that offers every model and tunes nothing."""
    return partial(run, EVERY_MODEL)


@pytest.fixture
def set_thread_count():
    """torch.set_num_threads, until the test ends."""
    previous = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(previous)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """The command line, in a temporary directory: (exit status, output, errors)."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command


def read_only_summary(directory):
    (path,) = directory.rglob("summary.json")
    return json.loads(path.read_bytes(), parse_constant=pytest.fail)


def get_real_file(name):
    if not (path := REAL_FILES / name).exists():
        pytest.skip("third-party files are not distributed with the project: see docs/design.md")
    return path
