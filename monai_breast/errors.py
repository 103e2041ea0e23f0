"""The one exception that users are meant to read."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

_NO_ROOM, _NO_ROOM_SQL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), ("SQLITE_FULL", "SQLITE_IOERR")


class InputError(ValueError):
    """A fault in a user's files or settings. Each argument is one line, which gives a cause and its remedy."""

    def __str__(self) -> str:
        return "\n  ".join(self.args)


def refuse_all(subject: str, problems: Sequence[str]) -> None:
    """Raise one error that lists every problem, if there are any."""
    if problems:
        count = f"{len(problems)} problem{'s' * (len(problems) > 1)}"
        raise InputError(f"{subject}: {count}", *problems)


def input_error_behind(error: BaseException) -> InputError | None:
    """Find our error under the generic ones that MONAI wraps around it."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, InputError):
        cause = cause.__cause__
    return cause


def user_fault(error: Exception) -> Exception | None:
    """The error to show without a traceback, if the user can mend it: ours, or the file system's."""
    if any(map(_lacks_room, _chain(error))):
        return InputError("The disk is full, or failing. Free some space, and run the same command again.")
    return error if isinstance(error, OSError) else input_error_behind(error)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _lacks_room(error: BaseException) -> bool:
    return getattr(error, "errno", None) in _NO_ROOM or getattr(error, "sqlite_errorname", "").startswith(_NO_ROOM_SQL)


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """End a bundle's run with our message alone. MONAI would bury any exception but `SystemExit` under its own."""
    try:
        yield
    except Exception as error:
        if (ours := user_fault(error)) is None:
            raise
        raise SystemExit(f"Error: {ours}") from None


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence offering the valid name nearest to a mistyped one."""
    nearest = get_close_matches(name, sorted(valid), n=1, cutoff=0)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""
