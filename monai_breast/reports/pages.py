"""Self-contained HTML pages. Everything put into a template is escaped."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from monai_breast.data.concepts import concept_title
from monai_breast.data.files import write_text
from monai_breast.data.outputs import locked
from monai_breast.errors import InputError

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


@contextmanager
def page_folder(folder: Path, title: str, tables: Sequence[str], name: str = "index.html") -> Iterator[None]:
    """Hold a folder for a page of this title, and its tables. Only an earlier run's may be replaced.

    The page vouches for the tables, so write it first.
    """
    with locked(folder):
        page, taken = folder / name, [one for one in (name, *tables) if (folder / one).exists()]
        if taken and not (page.is_file() and f"<title>{title}".encode() in page.read_bytes()):
            raise InputError(
                f"{folder} already holds {', '.join(taken)}, which this command did not write. "
                "Move that, or give another folder."
            )
        yield
