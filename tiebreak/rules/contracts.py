"""Contracts: how much each rule binds a family of backends."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tiebreak import dtypes
from tiebreak.cases.case import Case
from tiebreak.errors import one_of
from tiebreak.rules.rule import OFF, SHOULD, Rule


@dataclass(frozen=True)
class Contract:
    """`levels` overrides a rule's own level, by "rule" or by "rule@op"."""

    name: str
    documents: str = ""  # What stands in for the rules' own sources, which speak of PyTorch.
    levels: Mapping[str, str] = field(default_factory=dict)
    wide_halves: bool = True  # Half precision is accumulated in float32 or better.
    flushes_subnormals: bool = False
    zeros_tie: bool = True  # Otherwise -0.0 may sort below 0.0.
    numpy_results: bool = False  # Unsigned sums stay unsigned; an even median is an average.

    def level(self, rule: Rule, op: str) -> str:
        return self.levels.get(f"{rule.id}@{op}") or self.levels.get(rule.id) or rule.level

    def source(self, rule: Rule) -> str:
        return self.documents if self.documents and "PyTorch" in rule.source else rule.source

    def result_dtypes(self, case: Case, result: str) -> tuple[str, ...]:
        """The dtypes that a result may have, the usual one first."""
        dtype = case.result_dtype(result)
        if result == "indices":
            return ("int64", "int32") if self.numpy_results else ("int64",)
        if case.args.get("dtype") or case.dtype in dtypes.FLOATS or case.op.family == "pairs":
            return (dtype,)
        if dtype in dtypes.FLOATS:
            return ("float32", "float64")  # The default float dtype is the library's to choose.
        if self.averages(case):
            return ("float64", "float32")
        unsigned = case.op.family == "fold" and case.dtype.startswith("uint")
        return ("uint64",) if unsigned and self.numpy_results else (dtype,)

    def averages(self, case: Case) -> bool:
        return self.numpy_results and case.op.name in ("median", "nanmedian")


def _levels(level: str, *rules: str) -> dict[str, str]:
    return dict.fromkeys(rules, level)


_NUMPY = {
    **_levels(OFF, "out.dtype", "out.resize", "error.complex", "error.dtype"),
    **_levels(OFF, "error.empty@norm", "error.empty@median", "error.empty@nanmedian"),
    **_levels(SHOULD, "value.bits", "out.alias", "out.shape", "result.fresh"),
}
_ARRAY_API = {
    **_NUMPY,
    **_levels(OFF, "order.nan", "select.nan@argmax", "select.nan@argmin", "error.empty"),
    **_levels(SHOULD, "error.dim", "repeat.same-values"),
}

CONTRACTS = {
    contract.name: contract
    for contract in (
        # The notes forbid a cast to a lower kind, but admit that ops deviate, as these do.
        Contract("torch", levels=_levels(SHOULD, "out.dtype@sum", "out.dtype@prod")),
        Contract("numpy", "NumPy's reference", _NUMPY, wide_halves=False, numpy_results=True),
        Contract(
            "array-api",
            "the array API standard",
            _ARRAY_API,
            zeros_tie=False,
            wide_halves=False,
            flushes_subnormals=True,
            numpy_results=True,
        ),
        Contract(
            "jax",
            "JAX's reference, and NumPy's where that defers to it",
            {**_NUMPY, "order.nan@topk": OFF, "result.fresh": OFF},
            wide_halves=False,
            flushes_subnormals=True,
            numpy_results=True,
        ),
        Contract(
            "cupy",
            "CuPy's reference, and NumPy's where that defers to it",
            _NUMPY,
            wide_halves=False,
            flushes_subnormals=True,
            numpy_results=True,
        ),
    )
}


def find_contract(name: str) -> Contract:
    return CONTRACTS[one_of("contract", name, CONTRACTS)]
