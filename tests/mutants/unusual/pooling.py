"""Soft ops as the paper states them: pool adjacent violators of a - b, all in float32."""

import numpy as np
import torch

from mutants import legal
from mutants.right import attach, to_numpy, to_torch

# Pooling in Python takes microseconds an element, so larger inputs go to the right kernel.
MOST_ELEMENTS = 2048


def isotonic(a, b, kl):
    """The non-increasing fit of a - b."""
    blocks = []
    for terms in zip(a, b, strict=True):
        size, (first, second) = 1, terms
        level = first - second
        while blocks and blocks[-1][0] <= level:
            _, more, left, right = blocks.pop()
            size += more
            if kl:
                first, second = np.logaddexp(first, left), np.logaddexp(second, right)
            else:
                first, second = first + left, second + right
            level = first - second if kl else (first - second) / size
        blocks.append((level, size, first, second))
    return np.repeat([block[0] for block in blocks], [block[1] for block in blocks])


def soft_row(row, call):
    kl, strength = call.regularization == "kl", np.float32(call.regularization_strength)
    countdown = np.arange(len(row), 0, -1, dtype=np.float32)
    sign = -1 if call.descending else 1
    if call.op == "soft_sort":
        a = countdown / strength
        return sign * (isotonic(a, -np.sort(sign * row), kl) - a)
    order = np.argsort(-sign * row, kind="stable")
    a = sign * row[order] / strength
    projection = a - isotonic(a, np.log(countdown) if kl else countdown, kl)
    return (np.exp(projection) if kl else projection)[np.argsort(order)]


@legal("soft_sort")
@legal("soft_rank")
def pools_adjacent_violators_in_float32(call):
    @np.errstate(all="ignore")
    def pooled(rows):
        return to_torch([soft_row(row, call) for row in to_numpy(rows.float())])

    if call.x.dtype != torch.float64 and call.x.numel() <= MOST_ELEMENTS:
        return attach(call.x, call.rowwise(pooled), lambda x, upstream: call.gradient(upstream))
