import pytest

from tiebreak.errors import UsageError
from tiebreak.known import KnownFailures
from tiebreak.known.entries import parse_entries, read_text

RULES = ("values", "out-bounds")
TEXT = """\
# Reported upstream.
[[failure]]
query = "op=sort kind=integer length>=32768"
rule = ["out-bounds", "values"]
reason = "Strides ignorés"
versions = ">=2.0,<2.14"
"""


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.upper().replace("STRIDES IGNORÉS", "Strides ignorés").encode(),
        TEXT.replace("length>=", "length >= ").encode(),
    ],
    ids=["bom", "utf-16", "utf-16-be", "crlf", "upper-case", "spaces"],
)
def test_a_file_reads_the_same_however_it_was_saved(data, tmp_path):
    file = tmp_path / "known.toml"
    file.write_bytes(data)
    (entry,) = parse_entries(read_text(file)[0], file, RULES)
    assert str(entry.query) == "op=sort kind=integer length>=32768"
    assert (entry.rules, entry.reason) == (set(RULES), "Strides ignorés")
    assert entry.versions == ">=2.0,<2.14"


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("op=sort", "op=srot", r"entry 2 \('op=srot.*unknown op 'srot'; did you mean 'sort'"),
        ("kind=", "knd=", "entry 2 .*unknown factor 'knd'"),
        ('"values"', '"valeus"', "entry 2 .*unknown rule 'valeus'; did you mean 'values'"),
        ("rule =", "rules =", "entry 2 .*unknown key 'rules'; did you mean 'rule'"),
        ('["out-bounds", "values"]', "[]", "entry 2 .*rule must be text"),
        ("reason =", "# reason =", "entry 2 .*it has no reason"),
        ("Strides ignorés", " ", "entry 2 .*reason must be text in quotes, and not empty"),
        ("versions =", "Reason =", "entry 2 .*a key twice"),
        (">=2.0,<2.14", "2.13", "entry 2 .*cannot read versions '2.13'"),
        ('">=2.0,<2.14"', "2.13", "entry 2 .*versions must be text"),
        ("[[failure]]", "[[failures]]", r"unexpected 'failures'; start each entry with \[\["),
        ('32768"', "32768", "not valid TOML.*line 9"),
    ],
)
def test_a_mistake_gets_the_entry_and_the_cause(right, wrong, cause, tmp_path):
    file = tmp_path / "known.toml"
    file.write_text(TEXT + TEXT.replace(right, wrong), "utf-8")
    with pytest.raises(UsageError, match=rf"known\.toml.*{cause}"):
        KnownFailures.load(file, "2.13", RULES)


def test_a_file_that_cannot_be_read_is_refused(tmp_path):
    file = tmp_path / "known.toml"
    with pytest.raises(UsageError, match="No such file"):
        KnownFailures.load(file, "2.13")
    file.write_text(TEXT, "latin-1")
    with pytest.raises(UsageError, match="line 5 is not UTF-8"):
        KnownFailures.load(file, "2.13")


@pytest.mark.parametrize("version", [None, "nightly"])
def test_a_range_needs_a_version_to_compare(version, tmp_path):
    (tmp_path / "known.toml").write_text(TEXT, "utf-8")
    with pytest.raises(UsageError, match=r"entry 1 .* names versions, but the backend's version"):
        KnownFailures.load(tmp_path / "known.toml", version)
