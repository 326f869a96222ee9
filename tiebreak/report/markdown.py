"""summary.md, for a CI job summary or a pull request."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tiebreak.prose import counted
from tiebreak.report import digest, limits, paths
from tiebreak.report.coverage import Coverage
from tiebreak.report.model import Report
from tiebreak.report.text import clip, fraction, headline, printable, some
from tiebreak.verdicts import STATUSES, Finding

# GitHub takes 65,536 characters in a comment. These keep a summary under that.
_ROOM_FOR_FINDINGS = 35_000
_LONGEST_SCRIPT = 3000
_ITEMS = 10
_LIMITS = 25

_CODE = r"(?<!\S)`[\w.=]+`(?!`)"
_MARKUP = r"[\\`*\[\]<>|~&#$@]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\."
_CODE_OR_MARKUP = re.compile(f"({_CODE})|{_MARKUP}")


def _text(text: str) -> str:
    """One line that Markdown shows as it is, except that a name in backticks is code."""
    line = clip(printable(" ".join(text.split())), 300)
    return _CODE_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[0]}", line)


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text.rstrip())}\n{fence}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _list(items: Sequence[str], most: int = _ITEMS) -> str:
    lines = [f"- {_text(item)}" for item in items[:most]]
    return "\n".join(lines + [f"- and {len(items) - most:,} more"] * (len(items) > most))


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _finding(finding: Finding) -> Iterator[str]:
    yield f"#### {finding.status.upper()}: {_text(headline(finding))}"
    promise = f": {finding.promise}" if finding.promise else ""
    source = f" ({_text(finding.source)})" if finding.source else ""
    yield f"{counted(finding.cases, 'case')}. Rule {_text(finding.rule + promise)}{source}"
    lines = [clip(finding.message, 600), *(f"\n{clip(text, 600)}" for text in finding.inputs)]
    if excerpt := finding.excerpt:
        width = max(map(len, excerpt.expected + excerpt.actual), default=0)
        lines += ["", excerpt.label]
        for name, values in (("expected", excerpt.expected), ("actual  ", excerpt.actual)):
            lines.append("  ".join([name, *(value.rjust(width) for value in values)]))
    yield _block("\n".join([*lines, "", finding.rerun or finding.case_id]))
    if 0 < len(finding.script) <= _LONGEST_SCRIPT:
        yield _folded("Standalone script", _block(finding.script, "python"))


def _findings(report: Report) -> Iterator[str]:
    findings = digest.all_findings(report)
    if findings:
        yield f"### {counted(len(findings), 'finding')}"
    room = _ROOM_FOR_FINDINGS
    for position, finding in enumerate(findings):
        text = "\n\n".join(_finding(finding))
        room -= len(text)
        if room < 0:
            yield f"{len(findings) - position:,} more are in index.html."
            return
        yield text


def _op_table(report: Report, coverage: Sequence[Coverage]) -> str:
    statuses = [status for status in STATUSES if report.counts[status]]
    pairs = {c.op: f"{c.pairs_judged:,} of {c.pairs:,}" for c in coverage}
    rows = (
        [
            _text(op),
            *(f"{tally.counts[status]:,}" if tally.counts[status] else "" for status in statuses),
            fraction(tally.worst),
            pairs.get(op, ""),
        ]
        for op, tally in digest.tallies(report, lambda outcome: outcome.op).items()
    )
    return _table(["op", *statuses, "error / bound", "factor pairs"], rows)


def _sections(report: Report, coverage: Sequence[Coverage]) -> Iterator[str]:
    yield f"## Tiebreak: {_text(digest.subject(report))} {report.conclusion}"
    yield f"**{report.tally}**. {_text('; '.join(digest.scope(report)))}."
    if report.problems:
        yield _list(report.problems)
    if left_out := limits.not_judged(report):
        yield f"**Not judged**\n\n{_list(left_out, _LIMITS)}"
    yield from _findings(report)
    yield _folded("Cases by op", _op_table(report, coverage))
    for title, reasons in digest.set_aside(report).items():
        items = [f"{counted(r.cases, 'case')} of {some(r.ops, 3)}: {r.text}" for r in reasons]
        yield _folded(title, _list(items))
    if remarks := paths.in_brief(limits.remarks(report)):
        yield _folded("Notes", _list(remarks))
    rows = ([_text(name), _text(value)] for name, value in report.environment.items())
    yield _folded("Environment", _table(["name", "value"], rows))


def render(report: Report, coverage: Sequence[Coverage]) -> str:
    return "\n\n".join(_sections(report, coverage)) + "\n"


def render_side_by_side(reports: Mapping[str, Report]) -> str:
    results = [f"{name} {report.conclusion}: {report.tally}" for name, report in reports.items()]
    rows = (
        [_text(op), *(tally.brief for tally in tallies)]
        for op, tallies in digest.side_by_side(reports.values()).items()
    )
    table = _table(["op", *map(_text, reports)], rows)
    return f"## Tiebreak: backends side by side\n\n{_list(results)}\n\n{table}\n"
