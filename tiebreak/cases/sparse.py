"""The sparsity patterns of `csr_t_matmul` cases."""

import numpy as np

from tiebreak.cases.draws import Draw
from tiebreak.dtypes import Array

MALFORMED = ("column-too-large", "negative-column", "indptr-decreases", "indptr-overruns")


def structure(pattern: str, rows: int, columns: int, seed: int) -> tuple[Array, Array]:
    """`indptr` and `indices`. A row's columns are sorted, and distinct but for "duplicates"."""
    row, column = _entries(pattern, rows, columns, seed)
    cells = row * columns + column
    cells = cells[np.argsort(cells, kind="stable")]
    if pattern != "duplicates":
        cells = cells[np.diff(cells, prepend=-1) != 0]
    indptr = np.searchsorted(cells, np.arange(rows + 1) * columns)
    indices = cells % max(columns, 1)
    if pattern in MALFORMED and len(cells):
        _damage(pattern, indptr, indices, columns)
    return indptr, indices


def _entries(pattern: str, rows: int, columns: int, seed: int) -> tuple[Array, Array]:
    if pattern == "nothing" or rows * columns == 0:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if pattern == "full" and rows * columns <= 16 * (rows + columns):
        return np.divmod(np.arange(rows * columns), columns)
    draw = Draw("int64", 1, 2 * (rows + columns), seed)
    row, column = draw.below(rows)[0], draw.below(columns)[0]
    column[0], column[-1] = 0, columns - 1
    if pattern == "hot-column":
        row = np.append(row, np.arange(rows))
        column = np.append(column, np.full(rows, seed % columns))
    elif pattern == "gaps":
        keep = (row % 3 == seed % 3) & (column % 4 != seed % 4)
        row, column = row[keep], column[keep]
    elif pattern == "duplicates":
        row, column = np.append(row, row[::2]), np.append(column, column[::2])
    elif pattern == "far-columns":
        # The last column and those one bit away from it: a sort on too few bits merges them.
        near = [(columns - 1) & ~(1 << bit) for bit in range(columns.bit_length() + 1)]
        column = draw.pick(np.array(near))[0]
    return row, column


def _damage(pattern: str, indptr: Array, indices: Array, columns: int) -> None:
    if pattern == "column-too-large":
        indices[-1] = columns
    elif pattern == "negative-column":
        indices[0] = -1
    elif pattern == "indptr-decreases":
        indptr[1] = indptr[-1] + 1
    else:
        indptr[-1] += 1
