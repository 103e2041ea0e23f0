"""A prediction as one picture for a PACS viewer, which shows no page."""

import textwrap
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from monai_breast.data.categories import as_percent
from monai_breast.data.prediction import Prediction
from monai_breast.reports.structured import NOTICE

_WIDTH, _MARGIN, _MOST_HEIGHT = 1024, 20, 800
_WARNING, _QUIET = "#ffb347", "#b0b0b0"


def capture(answer: Mapping[str, Any], one: Prediction, marks: Sequence[str]) -> np.ndarray:
    """RGB pixels of the answer, above the images that explain it."""
    if one.probability is None:
        headline, details = f"{answer['case_id']}: cannot assess", one.reason
    else:
        call = "malignant" if answer["call"] else "not malignant"
        headline = f"{answer['case_id']}: probability of malignancy {as_percent(one.probability):.1f}%"
        details = f"Called {call}, by a threshold of {as_percent(answer['threshold']):.1f}%."
    views = one.lesion and one.lesion.views
    parts = [
        _text(marks and f"{', '.join(marks).upper()}: this model's output says nothing about a patient.", 22, _WARNING),
        _text(headline, 28),
        *(_text(text, 18) for text in (details, answer.get("narrative"), answer.get("explanation"))),
        _text(answer["doubts"] and f"Doubts: {'; '.join(answer['doubts'])}.", 18, _WARNING),
        *(_picture(jpeg) for jpeg in (views and views.key_image, one.picture) if jpeg),
        _text(one.picture and one.about_picture, 15, _QUIET),
        _text(f"{NOTICE} Model: {answer['model']}.", 15, _QUIET),
    ]
    return np.pad(np.concatenate(parts), [(_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)])


def _text(text: Any, size: int, colour: str = "white") -> np.ndarray:
    lines, step = textwrap.wrap(text or "", round(_WIDTH / size / 0.58), break_on_hyphens=False), round(size * 1.45)
    strip, font = Image.new("RGB", (_WIDTH, step * len(lines) + 6)), ImageFont.truetype(findfont("DejaVu Sans"), size)
    for number, line in enumerate(lines):
        ImageDraw.Draw(strip).text((0, number * step), line, colour, font)
    return np.asarray(strip)


def _picture(jpeg: bytes) -> np.ndarray:
    picture = Image.open(BytesIO(jpeg)).convert("RGB")
    scale = min(_WIDTH / picture.width, _MOST_HEIGHT / picture.height, 2)
    pixels = np.asarray(picture.resize((round(picture.width * scale), round(picture.height * scale))))
    return np.pad(pixels, [(6, 10), (0, _WIDTH - pixels.shape[1]), (0, 0)])
