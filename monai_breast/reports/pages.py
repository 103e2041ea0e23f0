"""Self-contained HTML pages. Everything put into a template is escaped."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from monai_breast.data.files import write_text

_TEMPLATES = Environment(
    loader=PackageLoader("monai_breast.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def data_uri(content: bytes, kind: str) -> str:
    """A picture as the `src` of an `img`; `kind` is `png`, `jpeg` or `svg+xml`."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, _TEMPLATES.get_template(template).render(values))
