import numpy as np
import pytest
from tolerances.samples import F32, FLOATS, HALVES, accumulator, normal, verdict

import refimpl
from tiebreak.tolerances import deviation


def hot_column(data):
    """Every row stores one entry, nearly all in column 0. Column 2 is empty."""
    indices = (np.arange(len(data)) % 50 == 7).astype(np.int32)
    return refimpl.Csr(np.arange(len(data) + 1), indices, data, (len(data), 3))


def scatter_add(csr, dense, dtype, rows=slice(None)):
    result = np.zeros((csr.shape[1], dense.shape[1]), dtype)
    np.add.at(
        result, csr.indices[rows], (csr.data[:, None].astype(dtype) * dense.astype(dtype))[rows]
    )
    return deviation("csr_t_matmul", (csr, dense), {}, result.astype(dense.dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("step", [1, -1])
def test_any_order_is_legal(dtype, step):
    csr, dense = hot_column(normal(500, dtype)), normal((500, 6), dtype, seed=1)
    dense[3, 0], dense[4, 1] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        found = scatter_add(csr, dense, accumulator(dtype), slice(None, None, step))
    assert verdict(found) != "fail"


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_half_accumulator_fails(dtype):
    csr, dense = hot_column(normal(100, dtype)), normal((100, 6), dtype, seed=1)
    assert verdict(scatter_add(csr, dense, dtype)) == "fail"


def test_one_entry_dropped_from_a_hot_column_fails():
    csr, dense = hot_column(np.full(100_000, 3, F32)), np.full((100_000, 2), 0.5, F32)
    assert verdict(scatter_add(csr, dense, F32)) == "pass"
    assert verdict(scatter_add(csr, dense, F32, slice(1, None))) == "fail"


def test_an_empty_column_must_be_zero():
    csr, dense = hot_column(normal(9)), normal((9, 2))
    actual = refimpl.csr_t_matmul(csr, dense)
    actual[2, 1] = 1e-44
    failed = deviation("csr_t_matmul", (csr, dense), {}, actual).loose > 1
    assert np.argwhere(failed).tolist() == [[2, 1]]
