"""Needs among the factors that have a few named values."""

from collections.abc import Iterator
from functools import partial

from tiebreak import dtypes
from tiebreak.cases import layouts, recipes
from tiebreak.cases.call import Dims, factor_of
from tiebreak.cases.case import Case, spell
from tiebreak.explain import edits
from tiebreak.explain.needs.need import Need, either, need
from tiebreak.explain.needs.witnesses import Edit, Witnesses

_WORDS = {("descending", False): "ascending", ("descending", True): "descending"}
_OUT_NAMES = {"out": "out", "any_out": "out", "out_indices": "out for the indices"}


def _split(witnesses: Witnesses, variants: dict[str, Edit]) -> tuple[list[str], list[str]]:
    """The names of the variants that fail, and of those that pass."""
    told = [name for name, edit in variants.items() if witnesses.fails(edit) is not None]
    passing = [name for name in told if witnesses.is_cured_by(variants[name])]
    return [name for name in told if name not in passing], passing


def call(witnesses: Witnesses) -> Iterator[Need]:
    kind = witnesses.smallest.call
    if kind != "plain" and witnesses.domain.allows("call", "plain"):
        yield need("call", "an earlier call" if kind == "repeat" else f"call={kind}", kind)


def _cast(case: Case, dtype: str) -> Case | None:
    if dtype == case.dtype or not case.values.startswith(f"{recipes.LITERAL}."):
        return case if dtype == case.dtype else edits.with_dtype(case, dtype)
    if dtype not in dtypes.REAL or case.size > 64:
        return None
    values = recipes.fill(case.values, case.dtype, case.rows, case.length, case.seed)
    return edits.with_dtype(case, dtype).but(values=recipes.literal(dtypes.array(values, dtype)))


def dtype(witnesses: Witnesses) -> Iterator[Need]:
    names = dict.fromkeys([*witnesses.roomy.op.dtypes, witnesses.roomy.dtype])
    failing, passing = _split(witnesses, {name: partial(_cast, dtype=name) for name in names})
    if not passing or not failing:
        return
    kinds = list(dict.fromkeys(dtypes.KIND[name] for name in failing))
    if any(dtypes.KIND[name] in kinds for name in passing):
        yield need("dtype", either(failing, 8), *failing)
    else:
        yield need("kind", f"{either(kinds)} dtype", *kinds)


def _along(case: Case, axis: str) -> Case | None:
    """The same slices as rows, as columns, or with a second dim beside them."""
    rows, length = case.rows, case.length
    frames = {
        "last": ((rows, length), (1,)),
        "outer": ((length, max(rows, 2)), (0,)),
        "several": ((2, length, max(rows, 2)), (0, 1)),
    }
    moved = edits.with_frame(case, *frames[axis])
    if moved is None and axis == "several" and case.signature.dims.takes_whole_array:
        return case.but(shape=(2, length)).without_args("dim").in_form()
    return moved


def _along_at_its_rank(case: Case, axis: str) -> Case | None:
    batch = [size for at, size in enumerate(case.shape) if at not in case.axes]
    if len(batch) < 2 or axis == "several":
        return None
    at = len(batch) if axis == "last" else 0
    return edits.with_frame(case, (*batch[:at], case.length, *batch[at:]), (at,))


def _with_another_axis(case: Case, size: int) -> Case | None:
    return edits.with_frame(case, (size, *case.shape), tuple(axis + 1 for axis in case.axes))


def _with_a_last_axis(case: Case) -> Case | None:
    return edits.with_frame(case, (*case.shape, 1), case.axes)


def needs_a_stride(witnesses: Witnesses) -> bool:
    """Whether slices fail wherever their elements are apart: as columns, and as strided rows."""

    def laid(axis: str, layout: str) -> Edit:
        return lambda case: _along(case.but(layout=layout), axis)

    case = witnesses.smallest
    if case.axis == "last" and case.layout == "contiguous":
        return False
    apart = (laid("last", "step2"), laid("outer", "contiguous"))
    return all(map(witnesses.fails, apart)) and witnesses.is_cured_by(laid("last", "contiguous"))


def frame(witnesses: Witnesses) -> Iterator[Need]:
    case = witnesses.smallest
    if case.signature.rank is not None:
        return
    if not case.shape:
        if witnesses.symptom.broken_rule(case.but(shape=(1,))) is False:
            yield need("rank", "a 0-d input", 0)
        return
    if needs_a_stride(witnesses):
        yield Need(None, "strided input or an outer dim")
        return
    of_axis = [Need(None, "no dim")] if needs_no_dim(witnesses) else list(_axis(witnesses))
    yield from of_axis
    if case.named_dims and witnesses.is_cured_by(_with_other_sign):
        is_negative = case.named_dims[0] < 0
        yield Need(None, "a negative dim" if is_negative else "a dim that is not negative")
    has_a_second_axis = case.rows != 1 or (case.axis != "last" and any(n.term for n in of_axis))
    if needs_its_rank(witnesses):
        yield need("rank", f"{len(case.shape)}-D", len(case.shape))
    elif len(case.shape) > 1 + has_a_second_axis and _needs_every_axis(witnesses):
        yield need("rank", f"rank >= {len(case.shape)}", len(case.shape), sign=">=")


def _axis(witnesses: Witnesses) -> Iterator[Need]:
    case = witnesses.smallest

    def passes(axis: str) -> bool:
        moves = (partial(move, axis=axis) for move in (_along, _along_at_its_rank))
        if axis == case.axis or not witnesses.is_cured_by(*moves):
            return False
        # What some layouts do to a slice depends on its axis, and another may do it there.
        moved = _along(witnesses.roomy, axis) if case.layout != "contiguous" else None
        others = (moved.but(layout=name) for name in layouts.INPUTS) if moved else ()
        return case.layout in ("offset", "step2") or not witnesses.any_fails(others)

    if case.axis == "last":
        # Columns come at least in twos, so a fault that needs one row would pass there too.
        in_twos = partial(_with_another_axis, size=2)
        if case.rows and passes("outer") and (case.rows > 1 or witnesses.fails(in_twos)):
            several = witnesses.fails(partial(_along, axis="several"))
            yield need("axis", "the last dim", "last", *["several"] * bool(several))
    elif passes("last"):
        if passes("outer"):
            yield need("axis", "several dims", "several")
        else:
            several = case.signature.dims.takes_whole_array and not passes("several")
            yield need("axis", "an outer dim", "outer", *["several"] * several)


def needs_no_dim(witnesses: Witnesses) -> bool:
    """Whether only a call on the whole array fails, and none that names a dim."""

    def along_columns(case: Case) -> Case | None:
        named = _with_dim(case)
        return named and _along(named, "outer")

    return _lacks_dim(witnesses.smallest) and witnesses.is_cured_by(_with_dim, along_columns)


def needs_its_rank(witnesses: Witnesses) -> bool:
    """Whether the smallest case passes once it has another axis."""
    rank = len(witnesses.smallest.shape)
    if any(len(case.shape) != rank for case in witnesses.cases()):
        return False
    in_front = (partial(_with_another_axis, size=size) for size in (1, 2))
    behind = [_with_a_last_axis] * (witnesses.smallest.axis != "last")

    def still_without_a_dim(case: Case) -> Case | None:
        return case.but(shape=(1, *case.shape)) if _lacks_dim(case) else None

    def reduced_too(case: Case) -> Case | None:
        return edits.with_frame(case, (1, *case.shape), (0, *(axis + 1 for axis in case.axes)))

    if not witnesses.is_cured_by(*in_front, *behind, still_without_a_dim, reduced_too):
        return False
    # Several layouts are the same at this rank, and one of them may go on failing at the next.
    case = witnesses.roomy
    grown = _with_another_axis(case, 2) if case.layout != "contiguous" else None
    return not (grown and witnesses.any_fails(grown.but(layout=name) for name in layouts.INPUTS))


def _needs_every_axis(witnesses: Witnesses) -> bool:
    rank = len(witnesses.smallest.shape)

    def without(case: Case, axis: int) -> Case | None:
        return edits.without_axis(case, axis) if len(case.shape) == rank else None

    return witnesses.is_cured_by(*(partial(without, axis=axis) for axis in range(rank)))


def _lacks_dim(case: Case) -> bool:
    return case.signature.dims.takes_whole_array and case.args.get("dim") is None


def _with_dim(case: Case) -> Case | None:
    if case.outs and case.signature.dims is Dims.ONE_OR_OMITTED:
        return None  # With a dim it takes a second out.
    return edits.with_arg(case.but(shape=(case.length,)), "dim", 0) if _lacks_dim(case) else case


def _with_other_sign(case: Case) -> Case | None:
    rank = len(case.shape)
    dims = tuple(dim + rank if dim < 0 else dim - rank for dim in case.named_dims)
    if not dims or not rank:
        return None
    return edits.with_arg(case, "dim", dims if isinstance(case.args["dim"], tuple) else dims[0])


def arguments(witnesses: Witnesses) -> Iterator[Need]:
    case = witnesses.roomy
    for name, usual in case.signature.choices.items():
        if name in case.signature.counts:
            least = witnesses.smallest.arg(name)
            if least > 1 and witnesses.is_cured_by(
                partial(_with_level, name=name, level=least - 1)
            ):
                yield need(name, f"{name} >= {least}", least, sign=">=", firm=False)
            continue
        value, levels = case.arg(name), witnesses.domain.choices(factor_of(name), usual)
        others: dict[str, Edit] = {
            spell(level): partial(_with_level, name=name, level=level)
            for level in levels
            if level != value
        }
        failing, passing = _split(witnesses, others)
        if passing:
            words = [spell(value), *failing]
            text = _WORDS.get((name, value)) or f"{name}={value}"
            yield need(factor_of(name), f"{name}={either(words)}" if failing else text, *words)


def _with_level(case: Case, name: str, level: object) -> Case | None:
    edited = edits.with_arg(case, name, level)
    return edited if edited.arg(name) == level else None


def layouts_and_outs(witnesses: Witnesses) -> Iterator[Need]:
    case, symptom = witnesses.smallest, witnesses.symptom
    other = "step2" if case.layout == "contiguous" else "contiguous"
    if witnesses.is_cured_by(partial(Case.but, layout=other)) and not needs_a_stride(witnesses):
        yield _layout(witnesses)
    special = [(at, out) for at, out in enumerate(case.outs) if out != "contiguous"]
    if case.outs and not special and symptom.broken_rule(case.but(outs=())) is False:
        yield need("out", "an out", "none", sign="!=")
    for at, out in special:
        factor = "out_indices" if at else "out"
        swapped = case.but(outs=case.outs[::-1])
        if len(special) == 1 and len(case.outs) > 1 and symptom.shows(swapped):
            factor = "any_out"
        if out in layouts.ODD_OUTS:
            yield need(factor, f"{_OUT_NAMES[factor]}: {out}", out)
        elif witnesses.domain.allows(factor, "contiguous"):
            text = f"{'strided' if out == 'step2' else out} {_OUT_NAMES[factor]}"
            yield need(factor, text, "none", "contiguous", sign="!=")


def _layout(witnesses: Witnesses) -> Need:
    layout = witnesses.smallest.layout
    general = {"offset": "an input with a storage offset", "step2": "strided input"}
    if layout in general:
        return need("layout", general[layout], "contiguous", sign="!=")
    alike = [name for name in layouts.INPUTS if witnesses.fails(partial(Case.but, layout=name))]
    return need("layout", f"{layout} input", *alike)
