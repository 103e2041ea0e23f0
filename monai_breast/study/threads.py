"""Working through a cohort's cases."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from monai_breast.data.manifest import Case
from monai_breast.errors import InputError, input_error_behind
from monai_breast.progress import progress

_MAX_READERS = 4  # each may hold a whole volume
Result = TypeVar("Result")


def in_threads(function: Callable[[int], Result], count: int, title: str) -> Iterator[Result]:
    """`function` of each index, in order, with a progress bar if it takes a while."""
    pool = ThreadPoolExecutor(min(_MAX_READERS, torch.get_num_threads()))
    try:
        yield from progress(pool.map(function, range(count)), title, count)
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


def each_case(show: Callable[[Case], Result], cases: Sequence[Case], title: str) -> Iterator[Result | InputError]:
    def shown(index: int) -> Result | InputError:
        case = cases[index]
        return InputError(*case["problems"]) if "problems" in case else attempt(lambda: show(case))

    return in_threads(shown, len(cases), title)
