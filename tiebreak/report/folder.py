"""The report folder."""

import os
import tempfile
from pathlib import Path

from tiebreak.errors import UsageError
from tiebreak.report import document
from tiebreak.report.atomic import write_files
from tiebreak.report.model import Report

FILES = ("index.html", "summary.md", "junit.xml", "badge.svg", document.FILE_NAME)


def prepare_folder(path: str | os.PathLike[str]) -> None:
    """Create the folder, or refuse it now if a report could not be written there later."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"probe")
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"cannot write a report to {folder}: {cause}") from None
    for name in FILES:
        if (folder / name).is_dir():
            raise UsageError(f"cannot write a report to {folder}: {name} there is a folder")


def write_report(report: Report, path: str | os.PathLike[str]) -> None:
    """Write every form of the report into a folder."""
    prepare_folder(path)
    write_files({Path(path, document.FILE_NAME): map(str.encode, document.render(report, []))})
