"""Known failures: a TOML file of the cases that are expected to fail, and why."""

from tiebreak.known.failures import KnownFailures

__all__ = ["KnownFailures"]
