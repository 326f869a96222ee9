import pytest

from tiebreak.backends import calls


@pytest.fixture(autouse=True)
def short_bursts(monkeypatch):
    """Many tests here run the suite `determinism` because it has few cases, and none of their
    faults is a race. Bursts of the full length are tested in tests/mutants and tests/native."""
    elements, seconds = calls._BURST_LIMITS["burst"]
    monkeypatch.setitem(calls._BURST_LIMITS, "burst", (elements / 100, seconds))
