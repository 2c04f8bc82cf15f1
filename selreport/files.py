"""Write a file whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path

from selreport.errors import ArgumentError


def checked_target(path: str | os.PathLike[str]) -> Path:
    """Return where a file would be written, or raise an error if none can be there."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(
            f"The path is a {type(path).__name__}. Give a file name, or no path to get the text."
        )
    target = Path(os.path.realpath(os.path.expanduser(path)))  # writes through a symbolic link
    if not target.parent.is_dir():
        raise ArgumentError(
            f"{str(path)!r} can't be written, as there is no folder {str(target.parent)!r}. "
            "Create the folder first, or choose another."
        )
    if target.exists() and not target.is_file():
        raise ArgumentError(f"{str(path)!r} is a folder or a device. Give the name of a file.")
    return target


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write bytes, or text as UTF-8; a failure leaves any earlier file as it was."""
    target = checked_target(path)
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    draft = target.with_name(f".selreport-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
