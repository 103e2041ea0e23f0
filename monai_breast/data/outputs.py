"""Where a command may write: never over a user's file, and never beside another run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from monai_breast.errors import InputError

_LOCK = ".lock"


def require_new_file(path: Path, *endings: str) -> None:
    if path.exists() or path.suffix.lower() not in endings:
        raise InputError(f"{path} exists already, or does not end in {' or '.join(endings)}. Give another name.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make a folder if it is new, and keep other runs out of it. A killed run's lock ends with it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is using {folder}. Wait for it, or give another folder.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
    with lock:
        yield


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `path` on success. One that holds anything is refused."""
    _refuse_filled(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=path.parent) as temporary:
        (partial := Path(temporary, "folder")).mkdir()
        yield partial
        _refuse_filled(path)  # by a run that ended first
        if path.exists():
            with locked(path):  # a failed run leaves its lock's file, and one that has just begun holds it
                pass
            (path / _LOCK).unlink(missing_ok=True)
            path.rmdir()
        partial.rename(path)


@contextmanager
def new_files(folder: Path) -> Iterator[Path]:
    """As `new_folder`, but the files move into an empty one that exists, since it may be a container's mount."""
    _refuse_filled(folder, "[!.]*")  # a killed run leaves a hidden folder
    if not folder.exists():
        with new_folder(folder) as whole:
            yield whole
        return
    with TemporaryDirectory(prefix=".partial-", dir=folder) as partial:
        yield Path(partial)
        _refuse_filled(folder, "[!.]*")
        for file in sorted(Path(partial).iterdir()):
            file.rename(folder / file.name)


def _refuse_filled(folder: Path, pattern: str = "*") -> None:
    if folder.exists() and (not folder.is_dir() or any(one.name != _LOCK for one in folder.glob(pattern))):
        raise InputError(f"{folder} exists already. Give a new folder.")
