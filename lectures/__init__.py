"""The lectures, one file each, found by name: `lec05_logistic.py` is lecture 05."""
