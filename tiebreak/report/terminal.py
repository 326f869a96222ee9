"""The summary that ends a run in the terminal."""

from collections import defaultdict

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tiebreak.prose import counted
from tiebreak.report import digest, limits, paths
from tiebreak.report.changes import REGRESSIONS, Change, Changes
from tiebreak.report.model import Report
from tiebreak.report.text import clip, fraction, headline, printable, some
from tiebreak.verdicts import FAILING, STATUSES, Excerpt, Finding, Verdict

_IN_FULL = 5  # Findings shown with their values. The rest get two lines each.
_IN_BRIEF = 30
_REASONS = 6

_STYLES = {
    **dict.fromkeys(STATUSES, "dim"),
    **dict.fromkeys(FAILING, "bold red"),
    "pass": "green",
    "warn": "yellow",
    "known": "magenta",
}


def _text(text: str, style: str = "") -> Text:
    """Text that rich takes literally, and a terminal too."""
    return Text(printable(text), style)


def _indented(console: Console, item: RenderableType) -> None:
    console.print(Padding(item, (0, 0, 0, 2), expand=False))


def _op_table(report: Report) -> Table:
    by_op = digest.tallies(report, lambda outcome: outcome.op)
    statuses = [status for status in STATUSES if report.counts[status]]
    measured = any(tally.worst is not None for tally in by_op.values())
    table = Table("op", box=None, pad_edge=False)
    for name in statuses + ["error/bound"] * measured:
        table.add_column(name, justify="right")
    for op, tally in by_op.items():
        counts = [_text(f"{n:,}" if (n := tally.counts[s]) else "", _STYLES[s]) for s in statuses]
        table.add_row(_text(op), *counts, *[_text(fraction(tally.worst), "dim")] * measured)
    return table


def _excerpt_lines(excerpt: Excerpt, room: int) -> list[Text]:
    """Expected above actual, cut to the columns around the first difference that fit."""
    pairs = list(zip(excerpt.expected, excerpt.actual, strict=False))
    widths = [max(map(len, pair)) + 2 for pair in pairs]
    start, stop = 0, len(pairs)
    while stop - start > 1 and sum(widths[start:stop]) > room:
        if excerpt.first - start > stop - 1 - excerpt.first:
            start += 1
        else:
            stop -= 1
    lines = [_text("expected", "dim"), _text("actual  ", "dim")]
    for line, side, style in zip(lines, (0, 1), ("not dim green", "not dim bold red"), strict=True):
        line.append("  ..." * (start > 0))
        for at in range(start, stop):
            differs = at == excerpt.first or pairs[at][0] != pairs[at][1]
            line.append(printable(pairs[at][side].rjust(widths[at])), style if differs else None)
        line.append("  ..." * (stop < len(pairs)))
    return [_text(excerpt.label, "dim"), *lines]


def _print_finding(finding: Finding, console: Console, in_full: bool) -> None:
    console.print(
        _text(finding.status.upper(), _STYLES[finding.status]),
        _text(headline(finding), "bold" if in_full else ""),
        _text(f"({counted(finding.cases, 'case')})", "dim"),
        soft_wrap=True,
    )
    if in_full:
        source = f" [{finding.source}]" if finding.source else ""
        if finding.promise:
            _indented(console, _text(f"{finding.rule}: {finding.promise}{source}", "dim"))
        _indented(console, _text(clip(finding.message, 500)))
        for text in finding.inputs:
            _indented(console, _text(clip(text, 500)))
        if finding.excerpt:
            for line in _excerpt_lines(finding.excerpt, console.width - 20):
                _indented(console, line)
    # Never wrapped, so that it can be copied.
    console.print(_text(f"  {finding.rerun or finding.case_id}", "cyan"), soft_wrap=True)


def _print_findings(report: Report, console: Console) -> None:
    findings = digest.all_findings(report)
    for position, finding in enumerate(findings[:_IN_BRIEF]):
        urgent = finding.status != "warn" or len(findings) == 1
        in_full = urgent and position < _IN_FULL
        _print_finding(finding, console, in_full)
        if in_full or position == len(findings) - 1:
            console.print()
    if rest := findings[_IN_BRIEF:]:
        ops = some(list(dict.fromkeys(finding.op for finding in rest)))
        console.print(_text(f"{len(rest)} more in {ops}; see them with --op or --report.", "dim"))


def _print_reasons(title: str, reasons: list[digest.Reason], console: Console) -> None:
    console.print(_text(title, "bold"))
    grid = Table.grid(padding=(0, 2))
    grid.add_column(justify="right", no_wrap=True)
    listed = _REASONS + (len(reasons) == _REASONS + 1)
    for reason in reasons[:listed]:
        why = _text(clip(reason.text, 160)) + _text(f" ({some(reason.ops, 3)})", "dim")
        grid.add_row(f"{reason.cases:,}", why)
    if rest := reasons[listed:]:
        cases = sum(reason.cases for reason in rest)
        grid.add_row(f"{cases:,}", _text(f"for {len(rest):,} other reasons", "dim"))
    _indented(console, grid)


def _print_list(title: str, lines: list[str], style: str, console: Console) -> None:
    if lines:
        console.print(_text(title, style))
    for line in lines:
        console.print(_text(f"  {line}"), soft_wrap=True)


def print_summary(report: Report, console: Console) -> None:
    if any(report.counts.values()):
        console.print(_op_table(report))
        console.print()
    _print_findings(report, console)
    for title, reasons in digest.set_aside(report).items():
        _print_reasons(title, reasons, console)
    for note in paths.in_brief(limits.remarks(report)):
        console.print(_text(f"Note: {note}", "dim"))
    # A terminal's first screen is the end of its output.
    _print_list("Not judged", limits.not_judged(report), "bold yellow", console)
    for problem in report.problems:
        console.print(_text("PROBLEM", _STYLES["fail"]), _text(problem))
    console.print()
    print_conclusion(digest.subject(report), report, console)


def print_conclusion(name: str, report: Report, console: Console) -> None:
    style = {0: "bold green", 1: "bold red"}.get(report.exit_code, "bold yellow")
    if report.ok and report.ops_left_to_library:
        style = "bold yellow"
    console.print(
        _text(f"{name} {report.conclusion}:", style),
        _text(f"{report.tally} in {report.seconds:.1f} s"),
        soft_wrap=True,
    )


def _print_change(change: Change, verdicts: list[Verdict], console: Console) -> None:
    style = "bold red" if change in REGRESSIONS else "bold green" * (change is Change.FIXED)
    console.print(_text(f"{change.value}: {counted(len(verdicts), 'case')}", style))
    if change in (Change.NOT_JUDGED, Change.NOT_PLANNED):
        _indented(console, _text(some(sorted({verdict.op for verdict in verdicts})), "dim"))
        return
    causes = defaultdict(list)
    for verdict in verdicts:
        causes[verdict.op, verdict.rule or verdict.status].append(verdict)
    for (op, rule), alike in sorted(causes.items()):
        example = _text(f"such as {alike[0].case_id}", "dim")
        console.print(_text(f"  {op} [{rule}] {len(alike):,},"), example, soft_wrap=True)
        if change in REGRESSIONS:
            _indented(console, _text(f"  {clip(alike[0].message, 200)}"))


def print_changes(old: Report, new: Report, changes: Changes, console: Console) -> None:
    for age, report in (("Old", old), ("New", new)):
        print_conclusion(f"{age}: {digest.subject(report)}", report, console)
    for change, verdicts in changes.cases.items():
        _print_change(change, verdicts, console)
    _print_list("No longer judged at all", changes.lost, "bold red", console)
    found = counted(changes.regressions, "regression") if changes.regressions else "No regressions"
    console.print(_text(f"{found}; {counted(changes.compared, 'case')} judged in both.", "bold"))
