"""Naming files, and finding those that a path stands for."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

FILE_LIST_ENDING = ".series"


def file_stem(case_id: str) -> str:
    """An id as part of a file's name on any disk. Different ids can give the same one."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", case_id)[-60:]


def relative_path(path: Path, start: Path) -> str:
    """As a sheet in `start` spells it. Windows has no relative path to another drive."""
    return Path(os.path.relpath(path, start) if path.anchor == start.anchor else path).as_posix()


def files_under(path: Path) -> Iterator[Path]:
    """The files that a manifest's path stands for: a folder's, those in a list that `index` wrote, or itself."""
    if path.suffix == FILE_LIST_ENDING and path.is_file():
        return (path.parent / line for line in path.read_text(encoding="utf-8").splitlines() if line)
    return visible_files(path) if path.is_dir() else iter([path])


def visible_files(folder: Path) -> Iterator[Path]:
    """The files under a folder, in a fixed order, without the hidden ones that file managers leave."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def content_digest(path: Path) -> str:
    """SHA-256 of the bytes of a file, or of all files in a folder. Names and dates play no part."""
    digests = []
    for file in files_under(path):
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def b_value_file(image: Path) -> Path | None:
    """The list of b-values that dcm2niix writes beside a NIfTI file, if there is one."""
    path = image.with_name(f"{image.name.removesuffix('.gz').removesuffix('.nii')}.bval")
    return path if path.is_file() else None
