from collections.abc import Iterator
from typing import Any

from tiebreak.suites.levels import HALF, once

from tiebreak.cases.levels import Frame, Level, any_of, first_of, rows
from tiebreak.extend import Case, Plan, Shape, suite

# Of Llama 2, GPT-2, Llama 3, DeepSeek-V3, Qwen 2 and Gemma 3.
VOCABULARIES = (32_000, 50_257, 128_256, 129_280, 151_936, 262_144)
HIDDEN_SIZES = (768, 4096, any_of(5120, 7168, 8192), any_of(12_288, 14_336, 16_384))
EXPERTS = (8, 16, 32, 60, 64, 128, 160, 256, 384)
# Samplers' round values of k lie at a power of two, or in a stretch between two.
POWERS = tuple(2**power for power in range(2, 12))
SAMPLED = (1, 2, *(range(power // 2 + 1, power) for power in POWERS))

_BATCHES = (1, 2, 4, 8, 17, 33, 65, 129, 257, 1025, 4097, 16_385, 65_536)
_CHEAP = 0.5  # An op that costs no more than this reads its input once, and gives little back.
_DEAREST = 3  # One that costs no more than this gets a row of every vocabulary.


@suite(lambda op: op.signature.rank is None)
def serving(plan: Plan) -> Iterator[Case]:
    """The shapes of language models: vocabularies, hidden sizes and routers, with the values of k
    that samplers and routers use."""
    usual: dict[str, Any] = {"defaults": True, "spelling": ("negative",)}
    single = (first_of("float32", "bfloat16", "float16"),)
    any_float = (any_of("float32", "bfloat16", "float16"),)
    logits = "random.bell" if plan.op.accept.tame == "random" else plan.op.accept.tame

    def batch(length: Level, room: float, **factors: Any) -> Iterator[Case]:
        longest = max(length) if isinstance(length, list) else length
        factors = usual | {"values": (logits,), "dtype": any_float, "k": (list(SAMPLED),)} | factors
        if frame := _most_rows(plan, longest, room):
            yield from once(plan, "values", "dtype", length=(length,), frame=(frame,), **factors)

    for length in VOCABULARIES:
        yield from batch(length, max(3.1e5, length * min(plan.op.cost, _DEAREST)))
    for hidden_size in HIDDEN_SIZES:
        yield from batch(hidden_size, 1.4e5, dtype=("float32", "bfloat16", "float16"))
    for experts, room in ((8, 5.3e5), (any_of(64, 128), 4e5), (any_of(256, 384), 4e5)):
        yield from batch(experts, room, k=(range(2, 9),))
    if plan.op.cost <= _CHEAP:
        yield from batch(VOCABULARIES[2], 4.2e6, dtype=single, values=("peaks.roving",))
    if plan.op.cost > _DEAREST:
        yield from batch(VOCABULARIES[0], 1.3e5, values=("masked.head",), dtype=single)
    if plan.op.shape is Shape.FIRST_K:
        yield from _each_k(plan, usual | {"frame": (rows(67),)})


def _most_rows(plan: Plan, length: int, room: float) -> Frame | None:
    """The greatest batch that fits `room` elements of a sort's cost; in the full tier 16 times."""
    room *= (16 if plan.full else 1) / plan.op.cost
    return next((rows(count) for count in reversed(_BATCHES) if count * length <= room), None)


def _each_k(plan: Plan, usual: dict[str, Any]) -> Iterator[Case]:
    """Samplers and routers have a kernel for each stretch of k."""
    floats = ("float32", HALF)
    hard = ("neighbours.crowded", "random.bell", "medley.all")
    yield from once(
        plan,
        "k",
        "length",
        k=(1, 2, 4, 6, 8),
        length=EXPERTS,
        dtype=floats,
        values=hard[1:],
        **usual,
    )
    # A kernel may be built for one round k, and have a buffer for each octave of lengths.
    yield from once(
        plan,
        *("k", "length", "values"),
        k=POWERS[3:],
        length=(range(6144, 8193), range(12_288, 16_385)),
        dtype=floats[:1],
        values=(hard[0], "shifted"),  # These share a bucket of 8 bits, and one of 16.
        **(usual | {"frame": (rows(2),)}),
    )
    # The best k may share a bucket, a block or a lane, and overflow what is kept for each.
    bunched = (hard[0], any_of("ascending", "descending"), "peaks.comb")
    for length, count, dtype, values, ks in (
        (8192, 33, floats[:1], hard[1:2], SAMPLED),
        (range(8193, 9000), 33, floats[:1], hard[1:2], POWERS),
        (any_of(*VOCABULARIES[:2]), 1, floats[:1], bunched, SAMPLED),
        (any_of(*VOCABULARIES[2:5]), 1, floats[1:], (hard[1], bunched[1]), SAMPLED),
    ):
        usual |= {"frame": (rows(count),), "values": values, "dtype": dtype}
        yield from once(plan, "k", "values", k=ks, length=(length,), **usual)
