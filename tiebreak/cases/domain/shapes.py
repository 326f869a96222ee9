"""Moves a case to the nearest rank, axis, length, rows and k that a domain allows."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from tiebreak.cases.call import Dims
from tiebreak.cases.case import Case
from tiebreak.cases.domain.sizes import Sizes

SIZES = ("rank", "length", "rows", "size", "k")
AXES = ("last", "outer", "several")

_FEW_ELEMENTS = 2**16  # A case that the domain makes longer keeps its rows up to this size.


def reshaped(
    case: Case, sizes: Mapping[str, Sizes], axes: Sequence[str], chance: int | None
) -> Iterator[Case]:
    """Cases like this one whose shapes may suit the domain, the nearest first."""
    signature, rank = case.signature, len(case.shape)
    ranks = [at for at in range(10) if sizes["rank"].at_least(at) == at]
    ranks = [at for at in ranks if signature.rank in (None, at)]
    ranks.sort(key=lambda at: (at != rank, at == 0, abs(at - rank)))
    for new_rank in ranks:
        for length, rows in _lengths_and_rows(case, sizes, new_rank, chance):
            for axis in sorted(axes, key=lambda axis: axis != case.axis):
                laid = _laid_out(case, new_rank, axis, length, rows)
                if laid is not None and (moved := _with_k(laid, case, sizes["k"], chance)):
                    yield moved


def _lengths_and_rows(
    case: Case, sizes: Mapping[str, Sizes], rank: int, chance: int | None
) -> Iterator[tuple[int, int]]:
    if rank == 0:
        yield 1, 1
        return
    least_k = sizes["k"].at_least(min(case.args["k"], 1)) if "k" in case.args else 0
    lengths = sizes["length"].within(max(min(case.length, 1), least_k or 0))
    counts = sizes["rows"].within(min(case.rows, 1))
    least_rows = 1 if rank == 1 else counts.at_least(1) or 1
    lengths = lengths.within(0, (sizes["size"].at_most(2**40) or 0) // least_rows)
    length = lengths.nearest(case.length, chance)
    if length is None:
        return
    rows = case.rows
    if rank > len(case.shape) and chance is not None:
        rows *= 1 + chance % 3
    if length > case.length and not _stays_small(case, length):
        rows = min(rows, max(max(case.size, _FEW_ELEMENTS) // length, 2))
    if (size := sizes["size"].nearest(length * rows)) is not None and size != length * rows:
        rows = size // length if size < length * rows else -(-size // max(length, 1))
    if (nearest := counts.nearest(rows, chance and chance // 7)) is not None:
        yield length, nearest
    yield length, least_rows
    if 1 in counts:
        yield length, 1
    # A bound on the size may be met only by another length.
    if size and (other := lengths.at_least(-(-size // least_rows))):
        yield other, least_rows


def _stays_small(case: Case, length: int) -> bool:
    """The size of a sparse call is far less than its rows times its length."""
    longer = tuple(length if at in case.axes else size for at, size in enumerate(case.shape))
    return len(case.axes) == 1 and case.but(shape=longer).size <= _FEW_ELEMENTS


def _factored(product: int, count: int, like: Sequence[int]) -> list[int]:
    """`count` sizes with this product, which are those of `like` where they can be."""
    if count == len(like) and math.prod(like) == product:
        return list(like)
    sizes = []
    for _ in range(count - 1):
        sizes.append(next((n for n in (2, 3, 5, 7) if product > 1 and product % n == 0), 1))
        product //= sizes[-1]
    return [*sizes, product][:count]


def _laid_out(case: Case, rank: int, axis: str, length: int, rows: int) -> Case | None:
    signature = case.signature
    if rank == 0:
        return _along(case, (), ())
    if rank == len(case.shape) and axis == case.axis:
        along = case.axes
    elif axis == "several" and signature.dims.takes_several and rank > 2:
        pairs = [*itertools.combinations(range(rank), 2)][::-1]
        along = pairs[case.seed // 2 % len(pairs)]
    elif axis == "several":
        along = tuple(range(rank))
    else:
        along = (rank - 1,) if axis == "last" else (min((*case.axes, max(rank - 2, 0))),)
    batch = [at for at in range(rank) if at not in along]
    if not batch and rows != 1:
        return None
    others = [size for at, size in enumerate(case.shape) if at not in case.axes]
    inner = _factored(length, len(along), [case.shape[at] for at in case.axes])
    sizes = dict(zip((*along, *batch), inner + _factored(rows, len(batch), others), strict=True))
    return _along(case, tuple(sizes[at] for at in range(rank)), along)


def _along(case: Case, shape: tuple[int, ...], axes: tuple[int, ...]) -> Case | None:
    """The same call along these axes of another shape; None if the op has no such call."""
    dims, moved = case.signature.dims, case.but(shape=shape)
    in_range = all(-len(shape) <= dim < len(shape) for dim in case.named_dims)
    repeats = len(moved.axes) < len(case.named_dims)
    if moved.axes == axes and in_range and not repeats:
        return moved
    if dims is Dims.NONE or not shape:
        return None
    if len(axes) > 1 and not dims.takes_several:
        return moved.without_args("dim").in_form() if dims.takes_whole_array else None
    from_the_back = min(case.named_dims, default=-1) < 0
    named = tuple(axis - len(shape) * from_the_back for axis in axes)
    named = named[::-1] if case.seed % 2 else named  # Dims may come in any order.
    return with_dim(moved, named if len(named) > 1 else named[0])


def with_dim(case: Case, dim: int | tuple[int, ...]) -> Case:
    """Some ops give more results when they are given a dim, and those need their outs too."""
    moved = case.with_args(dim=dim)
    return moved.but(outs=(case.outs + case.outs[-1:] * 2)[: len(moved.results)]).in_form()


def _with_k(case: Case, original: Case, ks: Sizes, chance: int | None) -> Case | None:
    """A k near the length stays near it."""
    if "k" not in case.args:
        return case
    k, length = original.args["k"], original.length
    if 2 * k > length and length != case.length and chance is not None:
        k = max(case.length - (length - k), 1) if length - k < 3 else k * case.length // length
    nearest = ks.within(min(k, 1), case.length).nearest(k, chance and chance // 11)
    return None if nearest is None else case.with_args(k=nearest)
