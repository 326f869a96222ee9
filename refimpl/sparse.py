"""The product of a transposed CSR matrix and a dense one."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from refimpl.dtypes import as_array, is_float, round_to, widen
from refimpl.out import deliver
from refimpl.sorting import stable_order


class CsrLike(Protocol):
    """What SciPy's CSR classes and `Csr` have in common."""

    @property
    def indptr(self) -> np.ndarray: ...
    @property
    def indices(self) -> np.ndarray: ...
    @property
    def data(self) -> np.ndarray: ...
    @property
    def shape(self) -> tuple[int, ...]: ...


class Csr(NamedTuple):
    """Row i stores data[j] in column indices[j], for j from indptr[i] up to indptr[i + 1]."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    shape: tuple[int, int]


@np.errstate(all="ignore")
def csr_t_matmul(csr: CsrLike, dense: ArrayLike, *, out: np.ndarray | None = None) -> np.ndarray:
    """csr.T @ dense. Repeated columns add up, and only stored entries multiply anything."""
    dense = as_array(dense)
    products = Products(csr, dense)
    return deliver(round_to(products.add_up(products.terms), dense.dtype), out)


class Products:
    """The terms of csr.T @ dense, one for each dense column and stored entry, in a wide dtype."""

    def __init__(self, csr: CsrLike, dense: np.ndarray) -> None:
        indptr, indices, data = as_array(csr.indptr), as_array(csr.indices), as_array(csr.data)
        _check_structure(indptr, indices, data, csr.shape)
        if dense.ndim != 2 or len(dense) != csr.shape[0]:
            raise RuntimeError(f"dense must be 2-D with {csr.shape[0]} rows, not {dense.shape}")
        if data.dtype != dense.dtype or not is_float(data.dtype):
            raise RuntimeError(f"expected one float dtype, not {data.dtype} and {dense.dtype}")
        by_column = stable_order(indices.astype(np.min_scalar_type(csr.shape[1])))
        row = np.repeat(np.arange(len(dense)), np.diff(indptr).astype(np.intp))
        self._sizes = np.bincount(indices.astype(np.intp), minlength=csr.shape[1])
        self.terms = widen(data[by_column]) * widen(dense.T).take(row[by_column], axis=1)

    def add_up(self, terms: np.ndarray) -> np.ndarray:
        """For each cell of the result, the sum of the `terms` that belong to it."""
        used = self._sizes > 0
        starts = (np.cumsum(self._sizes) - self._sizes)[used]
        sums = np.add.reduceat(terms, starts, axis=1)
        cells = np.zeros((len(used), len(terms)), sums.dtype)
        cells[used] = sums.T
        return cells

    def spread(self, cells: np.ndarray) -> np.ndarray:
        """For each term, the value of the cell that it belongs to."""
        return cells.T.repeat(self._sizes, axis=1)


def _check_structure(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, shape: tuple[int, ...]
) -> None:
    if len(shape) != 2:
        raise RuntimeError(f"csr must be 2-D, not of shape {shape}")
    if indptr.dtype.kind not in "iu" or indices.dtype.kind not in "iu":
        raise RuntimeError(f"CSR indices must be integers, not {indptr.dtype} and {indices.dtype}")
    if indptr.shape != (shape[0] + 1,):
        raise RuntimeError(f"indptr must have shape ({shape[0] + 1},), not {indptr.shape}")
    if data.ndim != 1 or indices.shape != data.shape:
        raise RuntimeError(
            f"indices and data must be 1-D and equally long, not {indices.shape} and {data.shape}"
        )
    if indptr[0] != 0 or indptr[-1] != len(data) or (indptr[1:] < indptr[:-1]).any():
        raise RuntimeError(f"indptr must go from 0 to {len(data)} and never decrease")
    if ((indices < 0) | (indices >= shape[1])).any():
        raise RuntimeError(f"a column index is out of range: csr has {shape[1]} columns")
