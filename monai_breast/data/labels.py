"""Label words, and the radiologist's BI-RADS category."""

import re
from collections.abc import Mapping

from monai_breast.data.sheets import plain_name
from monai_breast.errors import InputError

_WORDS = {
    1: ("1", "malignant", "cancer", "positive", "yes", "true"),
    0: ("0", "benign", "normal", "non-malignant", "control", "negative", "no", "false"),
}
_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}


def birads_category(cell: str) -> str:
    """The digit of `4a`, `BI-RADS IV` or `4.0`; of several, the highest. Anything else is unknown, and blank."""
    tokens = re.findall(r"\d+(?:[.,]0\b)?|\b[iv]+(?=[abc]?\b)", cell.lower())
    digits = [_NUMERALS.get(token, re.sub(r"[.,]0$", "", token)) for token in tokens]
    return max(digits) if digits and set(digits) <= set("0123456") else ""


def abnormality(word: str, label: int | None) -> int:
    """1 for any lesion, 0 for a normal image, and -1 where a non-malignant label's word does not say which."""
    return 1 if label == 1 else {"benign": 1, "normal": 0}.get(plain_name(word), -1)


def _key(word: object) -> str:
    text = str(word).strip().removesuffix(".")
    # Signs and decimals tell labels apart ("+", "-1", "0.1"), so only words lose their punctuation.
    return plain_name(text) if text[:1].isalpha() and text[-1:].isalnum() else re.sub(r"[.,]0+$", "", text.casefold())


class LabelWords:
    """Reads a label cell as 0 or 1. A user's own words replace ours, so that a 1/2 coding is never half right."""

    def __init__(self, own: Mapping[str, int] | None = None) -> None:
        self._words = own or {word: label for label, words in _WORDS.items() for word in words}
        self._labels = {_key(word): int(label) for word, label in self._words.items()}

    def __call__(self, cell: str) -> int:
        if _key(cell) not in self._labels:
            raise InputError(
                f"label {cell!r} is none of {', '.join(map(str, self._words))}. "
                """Correct it, or list your words: --labels '{"IDC": 1, "fibroadenoma": 0}'."""
            )
        return self._labels[_key(cell)]
