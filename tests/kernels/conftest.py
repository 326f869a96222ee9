from dataclasses import dataclass, field

import pytest
import torch

from tiebreak import kernels


@dataclass
class Call:
    """One way to call a dense op on a tensor whose dims 0, 1 and -1 have at least 2 elements."""

    op: str
    args: tuple = ()
    keywords: dict = field(default_factory=dict)

    def __call__(self, x, **more):
        return getattr(kernels, self.op)(x, *self.args, **self.keywords, **more)

    def results(self, x, **more):
        return self._listed(self(x, **more))

    def expected(self, x):
        theirs = torch.linalg.vector_norm if self.op == "norm" else getattr(torch, self.op)
        keywords = dict(self.keywords)
        if self.op == "sort":
            keywords["stable"] = True
        return self._listed(theirs(x, *self.args, **keywords))

    def into(self, x, outs):
        return self.results(x, out=outs[0] if len(outs) == 1 else tuple(outs))

    @staticmethod
    def _listed(returned):
        return [returned] if isinstance(returned, torch.Tensor) else list(returned)

    def __str__(self):
        words = [*self.args, *(f"{name}={value}" for name, value in self.keywords.items())]
        return "-".join(map(str, [self.op, *words])).replace(" ", "")


CALLS = [
    Call("sort"),
    Call("sort", (), {"dim": 0, "descending": True}),
    Call("argsort", (1,)),
    Call("msort"),
    Call("topk", (2,)),
    Call("topk", (1, 0, False)),
    Call("kthvalue", (2, 1, True)),
    Call("mode", (0,)),
    Call("median"),
    Call("median", (1,)),
    Call("nanmedian"),
    Call("nanmedian", (0, True)),
    Call("max"),
    Call("max", (1,)),
    Call("min", (0, True)),
    Call("argmax"),
    Call("argmin", (1, True)),
    Call("amax", ((0, -1),)),
    Call("amin", (1, True)),
    Call("sum"),
    Call("sum", ((-1, 0), True)),
    Call("mean", (1,)),
    Call("prod"),
    Call("prod", (0,)),
    Call("var", ((0, 1),), {"correction": 0}),
    Call("std", (-1,), {"keepdim": True}),
    Call("norm"),
    Call("norm", (3, 1)),
    Call("norm", (float("-inf"), (0, -1), True)),
    Call("logsumexp", ((1, -1),)),
]


@pytest.fixture(params=CALLS, ids=str)
def call(request):
    return request.param


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


@pytest.fixture
def distinct(device):
    """Makes float64 tensors of distinct values around 1, on which every index is determined."""

    def make(*shape):
        count = torch.Size(shape).numel()
        order = torch.randperm(count, generator=torch.Generator().manual_seed(count))
        return (order.double() / count + 0.5).reshape(shape).to(device)

    return make
