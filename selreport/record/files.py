"""Write files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

from selreport.errors import ArgumentError

Where: TypeAlias = str | os.PathLike[str]


def checked_target(path: Where) -> Path:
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


def write_atomically(path: Where, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8; a failure leaves any earlier file as it was."""
    write_together({path: content})


def write_together(files: Mapping[Where, str | bytes], stale: Iterable[Path] = ()) -> None:
    """Write some files and delete the `stale` ones; a failure leaves them all as they were."""
    targets = [checked_target(path) for path in files]
    with ExitStack() as tidy, ExitStack() as undo:

        def spare(beside: Path) -> Path:
            path = beside.with_name(f".selreport-{secrets.token_hex(8)}.tmp")
            tidy.callback(path.unlink, missing_ok=True)
            return path

        try:
            drafts = [spare(target) for target in targets]
            for draft, target, content in zip(drafts, targets, files.values(), strict=True):
                _write_draft(draft, target, content)
            # Replacing the last file completes the write, so that one never has to be put back.
            for old in (*stale, *targets[:-1]):
                if old.exists():
                    undo.callback(old.replace(spare(old)).replace, old)
                else:
                    undo.callback(old.unlink, missing_ok=True)
            for draft, target in zip(drafts, targets, strict=True):
                draft.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str([*files][-1])) from None
        undo.pop_all()


def _write_draft(draft: Path, target: Path, content: str | bytes) -> None:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with draft.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, draft)
