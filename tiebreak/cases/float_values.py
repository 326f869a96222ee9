"""The recipes that only floats have."""

import numpy as np

from tiebreak import dtypes
from tiebreak.cases.any_values import random, range_ends, small
from tiebreak.cases.draws import Draw
from tiebreak.dtypes import Array

# Scales.


def shifted(d: Draw) -> Array:
    """A large mean with a small spread."""
    return d.cast(d.signed_unit() + (-1) ** d.seed * 2.0 ** (d.mantissa_bits * 2 // 3))


def hundreds(d: Draw) -> Array:
    """One sign, and large enough to overflow an exponential, or a square or sum in float16."""
    return d.cast((-1) ** d.seed * (900 + 100 * d.signed_unit()))


def large(d: Draw) -> Array:
    """So large that squares only just fit float32 or float64."""
    return d.cast(d.signed_unit() * 2.0 ** {5: 14, 8: 50, 11: 490}[d.exponent_bits])


def tiny(d: Draw) -> Array:
    """So small that an added epsilon swamps them."""
    return d.cast(
        d.signed_unit() * 2.0 ** {5: -9, 8: -33, 11: -33 - 200 * (d.seed & 1)}[d.exponent_bits]
    )


def outlier(d: Draw) -> Array:
    """Values near zero and one far away."""
    return d.plant(d.cast(d.signed_unit() / 8), (-1) ** d.seed * 1000)


def greatest_finite(d: Draw) -> Array:
    """One sign, at the end of the finite range, past any stand-in for infinity."""
    edge = dtypes.bits(range_ends(d)[1 if d.seed & 1 else -2, None]).astype(np.uint64)
    return d.from_bits(edge - d.below(3).view(np.uint64))


def subnormal(d: Draw) -> Array:
    """Zeros and subnormals of both signs."""
    return d.from_bits(d.below(8).view(np.uint64) | (d.words() & np.uint64(1 << d.width - 1)))


# Zeros, infinities and NaN.


def signed_zeros(d: Draw) -> Array:
    """Both zeros, as the greatest, the least or the middle values."""
    others = ([-1.0], [1.0], [-1.0, 1.0], [])[d.seed % 4]
    return d.pick(d.cast([0.0, -0.0, 0.0, -0.0, *others]))


def negative_zeros(d: Draw) -> Array:
    """All -0.0."""
    return d.full(-0.0)


def masked(d: Draw) -> Array:
    """Some -inf among ordinary values."""
    return d.sprinkle(random(d), d.cast([-np.inf]), 3)


def one_inf(d: Draw) -> Array:
    """One +inf among ordinary values."""
    return d.plant(random(d), np.inf)


def infinities(d: Draw) -> Array:
    """Both infinities among ordinary values."""
    return d.sprinkle(random(d), d.cast([np.inf, -np.inf]), 4)


def nan_first(d: Draw) -> Array:
    """One NaN, at the start."""
    values = random(d)
    values[:, 0] = d.nans()[0]
    return values


def nan_last(d: Draw) -> Array:
    """One NaN, at the end."""
    return nan_first(d)[:, ::-1].copy()


def nan_once(d: Draw) -> Array:
    """One NaN, anywhere."""
    return d.plant(random(d), d.nans()[0])


def nan_some(d: Draw) -> Array:
    """NaNs among ties and infinities."""
    return d.sprinkle(d.pick(d.cast([-np.inf, -1, 1, 2, 2, 3, np.inf])), d.nans(), 5)


def nan_mostly(d: Draw) -> Array:
    """A few ordinary values among NaNs."""
    return np.where(d.below(5) == 0, random(d), d.nans()[0])


def nan_only(d: Draw) -> Array:
    """All NaN."""
    return d.full(d.nans()[0])


def nan_signed(d: Draw) -> Array:
    """One NaN with its sign bit set, as x86 makes from 0/0."""
    return d.plant(random(d), d.nans(signed=True)[0])


def nan_payloads(d: Draw) -> Array:
    """NaNs of both signs and several payloads."""
    nans = np.concatenate([d.nans(payloads=True), d.nans(signed=True, payloads=True)])
    return d.sprinkle(small(d), nans, 3)


RECIPES = (
    shifted,
    hundreds,
    large,
    tiny,
    outlier,
    greatest_finite,
    subnormal,
    signed_zeros,
    negative_zeros,
    masked,
    one_inf,
    infinities,
    nan_first,
    nan_last,
    nan_once,
    nan_some,
    nan_mostly,
    nan_only,
    nan_signed,
    nan_payloads,
)
