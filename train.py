"""Run a lecture: `python train.py lecture=05`. With no arguments, list the lectures."""

from handgrad.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
