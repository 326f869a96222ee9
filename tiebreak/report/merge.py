"""Putting reports together: shards into their run, and runs side by side."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tiebreak.errors import UsageError
from tiebreak.report import digest
from tiebreak.report.model import Report, smallest_first
from tiebreak.report.text import some
from tiebreak.verdicts import Finding

Named = Sequence[tuple[str, Report]]  # Reports, each with the name of its file.


def _shard(name: str, report: Report) -> tuple[int, int]:
    shard = report.settings["shard"]
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard))
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"{name} is a damaged report: its shard is {shard!r}")
    return int(match[1]), int(match[2])


def _plan(name: str, report: Report) -> dict[str, Any]:
    """What must be the same in all shards of one run."""
    settings = report.settings
    return {
        "the number of shards": _shard(name, report)[1],
        "the Tiebreak version": report.environment.get("tiebreak"),
        "the use of --expect": bool(settings.get("expect")),
        **{key: settings.get(key) for key in ("version", "tier", "contract", "strict", "case")},
        **{key: sorted(set(settings.get(key) or ())) for key in ("ops", "dtypes", "suites")},
    }


def _missing_shards(shards: Named) -> list[str]:
    """The shards that are absent, once those that are here have proved to be of one run."""
    first, plan = shards[0][0], _plan(*shards[0])
    seen: dict[int, str] = {}
    for name, report in shards:
        for key, value in _plan(name, report).items():
            if value != plan[key]:
                raise UsageError(
                    f"{first} and {name} are not shards of one run: "
                    f"{key} is {plan[key]} in one and {value} in the other"
                )
        index, count = _shard(name, report)
        if index in seen:
            raise UsageError(f"{seen[index]} and {name} are both shard {index}/{count}")
        seen[index] = name
    return [f"{index}/{count}" for index in range(1, count + 1) if index not in seen]


def _merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Shards that found one cause have the same query for it, or shrank it to the same case."""
    causes: list[list[Finding]] = []
    by_sign: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        signs = [(finding.status, finding.rule, sign) for sign in (finding.query, finding.case_id)]
        alike = next((by_sign[sign] for sign in signs if sign in by_sign), [])
        if not alike:
            causes.append(alike)
        alike.append(finding)
        by_sign |= dict.fromkeys(signs, alike)
    return [
        replace(
            min(alike, key=lambda finding: (not finding.shrunk, smallest_first(finding.case_id))),
            needs=_common([finding.needs for finding in alike]),
            query=" ".join(_common([finding.query.split() for finding in alike])),
            cases=sum(finding.cases for finding in alike),
            rules=_union(finding.rules for finding in alike),
            suites=_union(finding.suites for finding in alike),
        )
        for alike in causes
    ]


def _common(groups: Sequence[Sequence[str]]) -> tuple[str, ...]:
    return tuple(item for item in groups[0] if all(item in group for group in groups))


def _union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def merge_shards(shards: Named) -> Report:
    """The report of the whole run. It is complete only if every shard is here and complete."""
    missing = _missing_shards(shards)
    parts = [report for _, report in sorted(shards, key=lambda named: _shard(*named))]
    environment = {
        key: " / ".join(dict.fromkeys(p.environment[key] for p in parts if key in p.environment))
        for key in _union(part.environment for part in parts)
    }
    merged = Report(parts[0].backend, environment, {**parts[0].settings, "shard": None})
    for part in parts:
        for verdict in part.verdicts():
            merged.add(verdict)
    merged.findings = _merge_findings(finding for part in parts for finding in part.findings)
    merged.notes = list(_union(part.notes for part in parts))
    merged.problems = list(_union(part.problems for part in parts))
    merged.seconds = sum(part.seconds for part in parts)
    unfinished = [part.settings["shard"] for part in parts if not part.complete]
    for what, numbers in (("Missing", missing), ("Unfinished", unfinished)):
        if numbers:
            merged.notes.insert(0, f"{what} shards: {some(numbers)}.")
    merged.complete = not (missing or unfinished)
    if merged.complete:
        merged.problems += [
            complaint
            for complaint in _union(part.stale_votes for part in parts)
            if complaint not in merged.problems
            and all(part.stale_votes.get(complaint, True) for part in parts)
        ]
    return merged


def _device_type(report: Report) -> str:
    return str(report.settings.get("device") or "cpu").partition(":")[0]


def combine(reports: Named) -> Mapping[str, Report]:
    """Each run under a name that tells it from the others, with its shards merged."""
    runs = []
    shards = defaultdict(list)
    for name, report in reports:
        if report.settings.get("shard"):
            shards[report.backend, _device_type(report)].append((name, report))
        else:
            runs.append((name, report))
    runs += [(group[0][0], merge_shards(group)) for group in shards.values()]
    one_device = len({_device_type(report) for _, report in runs}) == 1
    files: dict[str, str] = {}
    titled: dict[str, Report] = {}
    for name, report in runs:
        title = digest.subject(report) + ("" if one_device else f" on {_device_type(report)}")
        if title in titled and titled[title].settings != report.settings:
            title = f"{title} ({name})"
        if title in titled:
            raise UsageError(
                f"{files[title]} and {name} are two runs of {title}, not shards of one; "
                "compare them with `tiebreak diff`"
            )
        files[title], titled[title] = name, report
    return titled
