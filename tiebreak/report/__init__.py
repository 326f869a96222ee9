"""Reports: the verdicts and findings of a run, and every form in which they are shown."""

from tiebreak.report.document import read_report
from tiebreak.report.folder import prepare_folder, write_report
from tiebreak.report.model import Report

__all__ = ["Report", "prepare_folder", "read_report", "write_report"]
