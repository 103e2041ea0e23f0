"""Cells and tables, as the report's template takes them: `columns`, and `rows` that start with their title."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from monai_breast.stats.bootstrap import Estimate

Table = dict[str, Any]


def bracketed(marks: Sequence[str]) -> str:
    """Such as ` [synthetic]`, for the end of a line."""
    return "".join(f" [{mark}]" for mark in marks)


def number(value: float, digits: int = 3) -> str:
    return "n/a" if pd.isna(value) else f"{value:.{digits}f}"


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else "n/a" if pd.isna(p) else f"p = {p:.3f}"


def interval_cell(interval: Mapping[str, Any], sign: str = "", digits: int = 3) -> Sequence[str]:
    value, low, high = (f"{interval[name] or 0:{sign}.{digits}f}" for name in ("value", "low", "high"))
    return "n/a" if pd.isna(interval["value"]) else (value, f"({low} to {high})")


def estimate_cell(estimate: Estimate, sign: str = "") -> Sequence[str]:
    return interval_cell(estimate.interval(), sign)


def estimate_table(rows: Mapping[str, Mapping[str, Estimate]], columns: Mapping[str, str], sign: str = "") -> Table:
    body = [[title, *(estimate_cell(estimates[name], sign) for name in columns)] for title, estimates in rows.items()]
    return {"columns": columns.values(), "rows": body}
