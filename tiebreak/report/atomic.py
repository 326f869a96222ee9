"""Writing files so that a reader sees the old text or the new, never a part."""

import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from tiebreak.errors import UsageError


def write_files(files: Mapping[Path, Iterable[bytes]]) -> None:
    """Replace the files, in order, once all of them have been written in full."""
    drafts: dict[Path, Path] = {}
    try:
        for path, pieces in files.items():
            target = path.resolve()  # A link stays a link.
            drafts[target] = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
            with drafts[target].open("xb") as draft:
                draft.writelines(pieces)
            if target.is_file():
                shutil.copymode(target, drafts[target])
        for path, written in drafts.items():
            os.replace(written, path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        for written in drafts.values():
            if os.path.exists(written):
                written.unlink()
