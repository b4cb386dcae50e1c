"""Using several cores for NumPy's work on large arrays, which releases the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

MIN_COPIED_VALUES = 2_000_000  # for each thread; starting one costs more than a smaller copy
MAX_THREADS = 4  # the Python code between NumPy's calls holds the GIL, so more would only wait


def count_threads(work: float, min_work_per_thread: float) -> int:
    """Return `work // min_work_per_thread`, from 1 to torch's thread count or `MAX_THREADS`."""
    return max(1, min(int(work / min_work_per_thread), torch.get_num_threads(), MAX_THREADS))


def map_in_threads[T, R](
    function: Callable[[T], R], items: Sequence[T], thread_count: int
) -> list[R]:
    if thread_count == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(function, items))
