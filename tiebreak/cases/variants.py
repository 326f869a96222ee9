"""Variants of the recipes. `masked.head` counts as `masked` in queries and reports.

A variant holds NaN or an infinity only if its recipe may, so that a known failure which names the
recipe covers it too. As with the recipes, their bytes never change.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tiebreak.cases.any_values import random, range_ends
from tiebreak.cases.draws import Draw
from tiebreak.dtypes import Array

LONE_ROWS = 30
PAIRED_ROWS = 12

# Parts of the variants.


def _windows(d: Draw, line: Array) -> Array:
    """Rows that are cut from one line at random, which is far cheaper than drawing each."""
    starts = d.below(len(line) - d.length + 1, 1)[:, 0]
    return sliding_window_view(line, d.length)[starts]


def _line(d: Draw) -> Draw:
    """A source for one line that is long enough for `_windows`."""
    return Draw(d.name, 1, min(d.rows, 2) * d.length + 8 * d.rows, d.seed + 1)


def _bell(d: Draw) -> Array:
    """float64 numbers between -3 and 3."""
    return d.signed_unit() + d.signed_unit() + d.signed_unit()


def _scaled(d: Draw, numbers: Array) -> Array:
    """Numbers between -12 and 12 in a float dtype, or ten times them in any other."""
    if d.name == "bool":
        return numbers > 0
    return d.cast(numbers) if d.is_float else d.centred((128 + 10 * numbers).astype(np.int64), 256)


@lru_cache(maxsize=256)
def landmarks(length: int) -> Array:
    """Where kernels' loops begin and end: both sides of the first and the last boundary between
    blocks of any power of two, and of the middle."""
    powers = [2**power for power in range(length.bit_length())]
    cuts = [0, length // 2, *(cut for power in powers for cut in (length // power * power, power))]
    return np.array([*dict.fromkeys((cut + side) % length for cut in cuts for side in (-1, 0))])


def _roving(d: Draw, turn: int = 0) -> tuple[Array, Array]:
    """A place in each row: every one in turn if there are rows enough, or else the landmarks."""
    places = np.arange(d.length) if d.rows >= d.length else landmarks(d.length)
    rows = np.arange(d.rows)
    return rows, places[(rows + (d.seed + turn) % len(places)) % len(places)]


def _from_bits(d: Draw, varying: Array, mask: int) -> Array:
    """One word for the whole array, changed within `mask`. Floats stay finite and normal."""
    base = np.uint64(0) if d.seed & 1 else d.words(1)[0, 0]
    words = base ^ (varying & np.uint64(mask))
    if d.is_float:
        words = words & ~np.uint64(1 << d.width - 2) | np.uint64(1 << d.width - 3)
    return d.from_bits(words)


# Every dtype has these.


def bell(d: Draw) -> Array:
    """Floats with thin tails, as logits and activations have; integers over their whole range."""
    line = _line(d)
    return _windows(d, (line.cast(4 * _bell(line)) if d.is_float else random(line))[0])


def _with_peaks(d: Draw, place: Callable[[int], tuple[Array, Array]]) -> Array:
    """The greatest value of each row stands at `place(0)`, and the least at `place(1)`."""
    line = _line(d)
    values = _windows(d, _scaled(line, 4 * line.signed_unit())[0])
    if d.name == "bool":
        values[...] = d.seed & 1
        values[place(0)] = not d.seed & 1
        return values
    values[place(1)], values[place(0)] = _scaled(d, np.array([-12, 12]))
    return values


def roving_peaks(d: Draw) -> Array:
    """One greatest and one least value, at another place in each row."""
    return _with_peaks(d, partial(_roving, d))


def peaks_at_tiles(d: Draw) -> Array:
    """The same on each side of each multiple of 128 in turn, where a tile of any size may end."""
    rows = np.arange(d.rows)
    seams = 128 * (1 + rows // 2)
    return _with_peaks(d, lambda turn: (rows, (seams - (rows + turn) % 2) % d.length))


def lone_specials(d: Draw) -> Array:
    """One NaN, infinity or end of the dtype's range in each row. Each comes to each of the places
    that end or begin a tile of every size, or a row's tail, within `LONE_ROWS` rows."""
    tile = 1 << max(d.length.bit_length() - 2, 0)
    tails = (d.length // width * width for width in (8, 32, 128))
    places = np.array([-1, tile, 0, tile - 1, 2 * tile, 2 * tile - 1, *tails, tile + tile // 3])
    specials = d.cast([np.nan, np.inf, -np.inf]) if d.is_float else range_ends(d)[[0, -1]]
    values, rows = bell(d), np.arange(d.rows)
    turns = rows // len(specials) % len(places)
    values[rows, places[turns] % d.length] = specials[rows % len(specials)]
    return values


def paired_specials(d: Draw) -> Array:
    """Two of zero, NaN and the infinities in each row, one near each end, with every order of two
    within `PAIRED_ROWS` rows. A kernel may stop at the first, as if that settled the answer."""
    pairs = d.cast(np.array([*permutations((0, np.inf, -np.inf, np.nan), 2)]))
    values = d.cast(1 + d.signed_unit() / 1024)  # Their sums and products stay in range.
    margin = d.length // 16
    values[:, [margin, -1 - margin]] = pairs[np.arange(d.rows) % len(pairs)]
    return values


def comb(d: Draw) -> Array:
    """The greatest values all fall to one lane of a strided loop, and the least to the next."""
    stride = 32 if d.length < 2**12 else 256 if d.length < 2**16 else 1024
    line = _line(d)
    numbers = _windows(d, _bell(line)[0])
    lane = d.seed % min(stride, d.length)
    numbers[:, lane::stride] += 8
    numbers[:, (lane + 1) % stride :: stride] -= 8
    return _scaled(d, numbers)


def crowded(d: Draw) -> Array:
    """Mostly distinct values in one bucket of a radix pass, such as [1, 1.25), and two far away."""
    line = _line(d)
    free = d.mantissa_bits - 2 if d.is_float else max(d.width - 12, d.width // 2)
    one = (1 << d.exponent_bits - 1) - 1 << d.mantissa_bits if d.is_float else 1 << d.width >> 2
    base = one | (d.seed & 1) << d.width - 1
    values = _windows(
        d, d.from_bits(line.words()[0] & np.uint64((1 << free) - 1) | np.uint64(base))
    )
    if d.seed & 2:
        for far in d.cast([-100, 100]):
            d.plant(values, far)
    return values


def dominant(d: Draw) -> Array:
    """Seven in eight elements are zero, as after a rectifier, and so any narrow count overflows."""
    line = _line(d)
    values = random(line)[0]
    values[line.below(8)[0] > 0] = 0
    return _windows(d, values)


def even_bytes(d: Draw) -> Array:
    """Only every other byte varies, from the lowest, so that a radix sort may skip passes."""
    return _from_bits(d, d.words(), 0x0007_0007_0007_0007)


def odd_bytes(d: Draw) -> Array:
    """The lowest byte, and every other one from there, is the same in all elements."""
    return _from_bits(d, d.words(), 0x0700_0700_0700_0700 if d.width > 8 else 0x70)


def single_bits(d: Draw) -> Array:
    """Each element differs from one word in a single bit, so that every bit decides somewhere."""
    return _from_bits(d, np.uint64(1) << d.below(d.width).view(np.uint64), 2**64 - 1)


def organ_pipe(d: Draw) -> Array:
    """Up and then down, which drives a quicksort to its fallback."""
    steps = np.minimum(d.positions(), d.length - 1 - d.positions())
    room = min(d.length // 2 + 1, 2 ** min(d.width, 15))
    return d.centred(steps * room // (d.length // 2 + 1), room)


# Only floats have these.


def roving_nan(d: Draw) -> Array:
    """One NaN, at another place in each row."""
    values = bell(d)
    values[_roving(d)] = d.nans()[0]
    return values


def split_zeros(d: Draw) -> Array:
    """The two zeros together outnumber a third value, which outnumbers each of them."""
    return d.pick(d.cast([0.0, 0.0, -0.0, -0.0, *[(-1.0) ** (d.seed & 1)] * 3]))


def zeros_in_turn(d: Draw) -> Array:
    """0 and -0 in turn, and each row starts with the other."""
    return d.cast([0.0, -0.0])[(d.positions() + np.arange(d.rows)[:, None] + d.seed % 2) % 2]


def masked_head(d: Draw) -> Array:
    """-inf from the start: up to the last few elements, or in odd rows up to a block's end."""
    values = bell(d)
    values[::2, : d.length - 1 - d.seed % (1 + d.length // 16)] = -np.inf
    values[1::2, : 1 << (d.length - 1).bit_length() >> 1] = -np.inf
    return values


def masked_tail(d: Draw) -> Array:
    """-inf up to the end, as under a causal mask."""
    return masked_head(d)[:, ::-1].copy()


def masked_blocks(d: Draw) -> Array:
    """Whole aligned blocks of -inf, of every size, between blocks of ordinary values."""
    values = bell(d)
    for power in range(d.seed & 1, d.length.bit_length(), 2):
        values[:, 2**power : 2 ** (power + 1)] = -np.inf
    return values


def masked_but_one(d: Draw) -> Array:
    """One finite value among -inf, at another place in each row."""
    values = d.full(-np.inf)
    values[_roving(d)] = bell(Draw(d.name, 1, d.rows, d.seed))[0]
    return values


def roving_magnitudes(d: Draw) -> Array:
    """One greatest and one least magnitude. Two rows have them at each place, with either sign."""
    line = _line(d)
    units = line.signed_unit()
    values = _windows(d, line.cast(units + np.copysign(1, units))[0])
    rows, pairs = np.arange(d.rows), Draw(d.name, (d.rows + 1) // 2, d.length, d.seed)
    signs = 1 - 2 * ((rows + d.seed % 2) % 2)
    for turn, magnitude in ((1, 1 / 16), (0, 12)):
        values[rows, _roving(pairs, turn)[1][rows // 2]] = d.cast(signs * magnitude)
    return values


def masked_finitely(d: Draw) -> Array:
    """As masked.head, with the large negative number that models use in place of -inf."""
    values = masked_head(d)
    values[np.isinf(values)] = -6e4 if d.name == "float16" else -1e9
    return values


ANY = {
    "random.bell": bell,
    "peaks.roving": roving_peaks,
    "peaks.tiles": peaks_at_tiles,
    "peaks.comb": comb,
    "everything.lone": lone_specials,
    "neighbours.crowded": crowded,
    "ties.dominant": dominant,
    "clusters.even-bytes": even_bytes,
    "clusters.odd-bytes": odd_bytes,
    "clusters.single-bits": single_bits,
    "sawtooth.organ-pipe": organ_pipe,
}
FLOAT = {
    "everything.paired": paired_specials,
    "nan-once.roving": roving_nan,
    "peaks.magnitudes": roving_magnitudes,
    "signed-zeros.split": split_zeros,
    "signed-zeros.in-turn": zeros_in_turn,
    "masked.head": masked_head,
    "masked.tail": masked_tail,
    "masked.blocks": masked_blocks,
    "masked.lone": masked_but_one,
    "masked.finite": masked_finitely,
}
