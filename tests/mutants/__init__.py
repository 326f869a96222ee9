"""Wrong kernels that the judge must catch, and unusual legal ones that it must pass."""

from mutants.registry import legal, mutant

__all__ = ["legal", "mutant"]
