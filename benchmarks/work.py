"""What one row of a benchmark table computes, and on which data."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

SOFT_OPS = ("soft_rank", "soft_sort")
CSR_WIDTH = 64


@dataclass(frozen=True)
class Work:
    """One op on one 2-D input. For `csr_t_matmul`, `shape` is the sparse matrix's."""

    op: str
    shape: tuple[int, int]
    dim: int = -1
    dtype: torch.dtype = torch.float32
    values: str = "random"  # Or "ties" (100 distinct values), or "sorted".
    keywords: dict[str, Any] = field(default_factory=dict)
    backward: bool = False
    strided_out: bool = False
    stored: int = 0  # How many values the sparse matrix holds.

    @property
    def length(self) -> int:
        return self.shape[self.dim]

    @property
    def elements(self) -> int:
        return self.stored or self.shape[0] * self.shape[1]

    def __str__(self) -> str:
        words = [f"{self.op} {self.shape[0]} x {self.shape[1]}"]
        words.append(f"{self.stored} stored" if self.stored else f"dim {self.dim}")
        for name, value in self.keywords.items():
            short = name.removeprefix("regularization_")
            words.append(value if isinstance(value, str) else f"{short} {value:.4g}")
        notes = {
            str(self.dtype).removeprefix("torch."): self.dtype != torch.float32,
            self.values: self.values != "random",
            "with backward": self.backward,
            "strided out": self.strided_out,
        }
        return ", ".join(words + [note for note, applies in notes.items() if applies])


@dataclass(frozen=True)
class Data:
    """The tensors of a Work. `x` is the dense operand of the sparse product."""

    x: Tensor
    upstream: Tensor | None = None
    csr: Tensor | None = None


def make_data(work: Work, device: str) -> Data:
    torch.manual_seed(0)
    if work.op == "csr_t_matmul":
        return Data(torch.randn(work.shape[0], CSR_WIDTH, device=device), csr=_csr(work, device))
    if work.values == "ties":
        x = torch.randint(100, work.shape, device=device)
    elif work.dtype.is_floating_point:
        x = torch.randn(work.shape, device=device, dtype=work.dtype)
    else:
        limits = torch.iinfo(work.dtype)
        x = torch.randint(limits.min, limits.max, work.shape, device=device)
    if work.values == "sorted":
        x = x.sort(work.dim).values.contiguous()
    x = x.to(work.dtype)
    return Data(x, torch.randn_like(x) if work.backward else None)


def _csr(work: Work, device: str) -> Tensor:
    """Each row has one random column from each of equal bands, so they are sorted and distinct."""
    rows, columns = work.shape
    per_row = work.stored // rows
    band = columns // per_row
    indices = torch.randint(band, (rows, per_row), device=device)
    indices += band * torch.arange(per_row, device=device)
    indptr = per_row * torch.arange(rows + 1, device=device)
    data = torch.randn(rows * per_row, device=device)
    return torch.sparse_csr_tensor(
        indptr, indices.flatten(), data, work.shape, check_invariants=True
    )
