"""Working through a cohort's cases."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from tqdm import tqdm

from monai_breast.errors import InputError, input_error_behind

_MAX_READERS = 4  # each may hold a whole volume
Result = TypeVar("Result")


def in_threads(function: Callable[[int], Result], count: int, title: str) -> Iterator[Result]:
    """`function` of each index, in order, with a progress bar if it takes a while."""
    pool = ThreadPoolExecutor(min(_MAX_READERS, torch.get_num_threads()))
    try:
        yield from tqdm(
            pool.map(function, range(count)), title, count, leave=False, unit="case", delay=2, mininterval=1
        )
    finally:
        pool.shutdown(cancel_futures=True)


def attempt(function: Callable[[], Result]) -> Result | InputError:
    """A function's result, or the fault in the user's input that stopped it."""
    try:
        return function()
    except Exception as error:
        if (ours := input_error_behind(error)) is None:
            raise
        return InputError(*ours.args)  # without the traceback, whose frames hold the pixels
