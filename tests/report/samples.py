"""Reports made by hand, and a way to run the commands that read them."""

import argparse
from dataclasses import replace

from tiebreak.report import Report, write_report
from tiebreak.verdicts import BufferMap, Excerpt, Finding, Verdict

# Markup of every form that a report takes, control characters, and half of a surrogate pair.
AWKWARD = (
    "</pre></script><img src=x onerror=\"document.title='ran'\"> ]]> & [red]x[/nothing] "
    "```\n# heading | [link](x) \x00\x1b[2J \udc80 \uffff é"
)

STRAY_WRITE = Finding(
    op="sort",
    status="fail",
    rule="out-bounds",
    promise="Nothing outside `out` is written.",
    source="the out= contract",
    title="sort wrote outside `out`",
    needs=("integer dtype", "length >= 32768 (32767 passes)"),
    query="op=sort kind=integer length>=32768",
    rules=("out-bounds", "values"),
    cases=2,
    suites=("out",),
    case_id="sort:int32:32768:values=random,out=step2+step2",
    shrunk=True,
    message="2 cells outside the view changed",
    rerun="tiebreak run --backend toy --case sort:int32:32768:values=random,out=step2+step2",
    script='import toy\n\nassert toy.sort([2, 1]) < [2, 1], "a & b"\n',
    excerpt=Excerpt("values[0:4]", ("1", "2", "3", "4"), ("1", "30", "3", "40"), 1),
    buffer=BufferMap("the buffer of `values`", 64, "oXoX?.?.?."),
)


def verdict(case_id, status="pass", *rules, suite="values", **fields):
    return Verdict(case_id, case_id.partition(":")[0], suite, status, rules, **fields)


def sort_case(length, status="pass", *rules, dtype="int32", **fields):
    return verdict(f"sort:{dtype}:{length}:values=random", status, *rules, **fields)


def report_of(*verdicts, backend="toy", complete=True, findings=(), **settings):
    settings = {"tier": "quick", "device": "cpu", "version": "1.2.0", **settings}
    report = Report(backend, {"tiebreak": "0.1.0", "python": "3.11.7"}, settings)
    for each in verdicts:
        report.add(each)
    report.findings = list(findings)
    report.complete = complete
    return report


MIXED = (
    sort_case(4),
    sort_case(5, skipped=("indices",)),
    sort_case(65536, "fail", "out-bounds", "values", suite="out", message="big"),
    verdict(STRAY_WRITE.case_id, "fail", "out-bounds", suite="out", message="small"),
    verdict("sum:float32:3x8:dim=1:values=random", error=0.25),
    verdict("sum:float32:9:values=ties", "warn", "accuracy", message="loose", error=3.0),
    verdict("mode:int8:7:values=ties", "crash", "crash", suite="ties", message="SIGSEGV"),
    verdict("mode:int8:8:values=ties", "timeout", "timeout", suite="ties", message="60 s"),
    verdict("mode:int8:9:values=ties", "known", "values", message="listed"),
    verdict("mode:bool:9:values=ties", "unsupported", message="no bool"),
    verdict("sum:int8:2:values=ties,call=graph", "not-run", suite="out", message="needs a GPU"),
)


def mixed_report():
    report = report_of(*MIXED, findings=[STRAY_WRITE])
    report.notes = ["There is no second device."]
    return report


def awkward_report():
    """A report with AWKWARD wherever a backend or a user can put text."""
    texts = dict.fromkeys(("title", "promise", "source", "message", "rerun", "script"), AWKWARD)
    excerpt = Excerpt(AWKWARD, (AWKWARD,), ("1",), 0)
    report = report_of(
        *(sort_case(3, s, "values", message=AWKWARD) for s in ("fail", "known", "not-run")),
        backend=AWKWARD,
        version=AWKWARD,
        findings=[replace(STRAY_WRITE, needs=(AWKWARD,), excerpt=excerpt, **texts)],
    )
    report.environment[AWKWARD] = AWKWARD
    report.notes = report.problems = [AWKWARD]
    return report


def saved(report, folder):
    write_report(report, folder)
    return folder / "report.json"


def command(module, *words):
    """Run the one command that a module of tiebreak.cli registers, and return its exit code."""
    parser = argparse.ArgumentParser()
    module.register(parser.add_subparsers())
    args = parser.parse_args([module.__name__.rpartition(".")[2], *map(str, words)])
    return args.run(args)
