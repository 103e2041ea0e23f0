"""The progress bar of any long loop."""

from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, count: int | None = None, **options: Any) -> Iterable[Item]:
    """It shows only if the loop takes a while."""
    return tqdm(items, title, count, leave=False, delay=2, mininterval=1, **{"unit": "case"} | options)
