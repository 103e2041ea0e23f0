"""Self-contained HTML pages. Everything put into a template is escaped."""

import base64
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from monai_breast.data.concepts import concept_title
from monai_breast.data.files import write_text
from monai_breast.errors import InputError

PREVIEW_TITLE = "monai-breast preview"
_TEMPLATES = Environment(
    loader=PackageLoader("monai_breast.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["concept_title"] = concept_title
_TEMPLATES.filters["svg"] = lambda figure: data_uri(svg_bytes(figure), "svg+xml")
_TEMPLATES.tests["contains_dot"] = lambda name: "." in name


def data_uri(content: bytes, kind: str) -> str:
    """A picture as the `src` of an `img`; `kind` is `png`, `jpeg` or `svg+xml`."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def svg_bytes(figure: Any) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, render(template, **values))


def open_preview(folder: Path) -> Path:
    """Clear an earlier preview's pictures and return their folder, unless the page there is not a preview."""
    page, pictures = folder / "index.html", folder / "preview_pictures"
    if page.exists() and PREVIEW_TITLE.encode() not in page.read_bytes():
        raise InputError(f"{page} is not a preview, and would be overwritten. Give another folder.")
    pictures.mkdir(parents=True, exist_ok=True)
    for stale in pictures.glob("case*_*.png"):
        stale.unlink()
    return pictures
