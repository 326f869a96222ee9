"""The ops that Tiebreak judges: the built-in ones and those in the `tiebreak.ops` entry points."""

from functools import cache
from importlib.metadata import entry_points

from tiebreak.errors import UsageError, describe, one_of
from tiebreak.ops.catalog import BUILT_IN
from tiebreak.ops.op import Dims, Op, Shape

__all__ = ["Dims", "Op", "Shape", "all_ops", "find_op"]


@cache
def all_ops() -> dict[str, Op]:
    ops = {op.name: op for op in BUILT_IN}
    for entry in entry_points(group="tiebreak.ops"):
        try:
            op = entry.load()
        except Exception as error:
            raise UsageError(f"cannot load the op {entry.value}: {describe(error)}") from error
        if not isinstance(op, Op) or op.name in ops:
            raise UsageError(f"the entry point {entry.value} must be an Op with a new name")
        ops[op.name] = op
    return ops


def find_op(name: str) -> Op:
    return all_ops()[one_of("op", name, all_ops())]
