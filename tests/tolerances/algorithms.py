"""Legal ways to compute each op along the last dim, wholly in the dtype of the rows given."""

import numpy as np


def sequential(x):
    return np.add.accumulate(x, axis=1)[:, -1]


def backwards(x):
    return sequential(x[:, ::-1])


def largest_first(x):
    return sequential(-np.sort(-x))


def pairwise(x):
    while x.shape[1] > 1:
        half = x.shape[1] // 2
        x = np.concatenate([x[:, :half] + x[:, half : 2 * half], x[:, 2 * half :]], axis=1)
    return x[:, 0]


def kahan(x):
    total, lost = np.zeros((2, len(x)), x.dtype)
    for column in x.T:
        term = column - lost
        total, before = total + term, total
        lost = (total - before) - term
    return total


def wider(x):
    return x.astype(np.longdouble).sum(axis=1)


def mean_by_reciprocal(x):
    return sequential(x) * (1 / x.dtype.type(x.shape[1]))


def mean_of_scaled_terms(x):
    return sequential(x / x.shape[1])


def running_mean(x):
    return _welford(x)[0]


def two_pass(x):
    return sequential(np.square(x - mean_by_reciprocal(x)[:, None]))


def welford(x):
    return _welford(x)[1]


def _welford(x):
    mean, squares = np.zeros((2, len(x)), x.dtype)
    for count, column in enumerate(x.T, 1):
        delta = column - mean
        mean = mean + delta / count
        squares = squares + delta * (column - mean)
    return mean, squares


def chan(x, split=lambda n: n // 2):
    def merged(part):
        n = part.shape[1]
        if n == 1:
            return part[:, 0], part[:, 0] - part[:, 0]
        left = split(n)
        (mean_a, squares_a), (mean_b, squares_b) = merged(part[:, :left]), merged(part[:, left:])
        between = np.square(mean_b - mean_a) * left * (n - left) / n
        return (left * mean_a + (n - left) * mean_b) / n, squares_a + squares_b + between

    return merged(x)[1]


def lopsided_chan(x):
    return chan(x, lambda n: n - min(3, n - 1))


def unscaled_norm(x, p):
    return sequential(abs(x) ** p) ** (1 / p)


def scaled_norm(x, p):
    scale = abs(x).max(axis=1) if p > 0 else abs(x).min(axis=1)
    return np.where(scale == 0, 0, scale * unscaled_norm(x / scale[:, None], p))


def norm_by_logarithms(x, p):
    return np.exp(np.log(sequential(np.exp(p * np.log(abs(x))))) / p)


def shifted_logsumexp(x):
    top = x.max(axis=1)
    return top + np.log(sequential(np.exp(x - top[:, None])))


def online_logsumexp(x):
    top, total = x[:, 0], np.ones(len(x), x.dtype)
    for column in x.T[1:]:
        top, before = np.maximum(top, column), top
        total = total * np.exp(before - top) + np.exp(column - top)
    return top + np.log(total)


def chained_logsumexp(x):
    return np.logaddexp.reduce(x, axis=1)


class PlainPooling:
    """A soft op on one row as the paper gives it: pool a - b, and subtract the fit from a."""

    def __init__(self, op, x, regularization, strength, rounds=None):
        self.ranks, self.kl, self.strength = op == "soft_rank", regularization == "kl", strength
        countdown = np.arange(len(x), 0, -1).astype(x.dtype)
        self.order = np.argsort(-x if self.ranks else x, kind="stable")
        if self.ranks:
            self.a, self.b = x[self.order] / strength, np.log(countdown) if self.kl else countdown
        else:
            self.a, self.b = countdown / strength, -x[self.order]
        blocks = []
        for pair in zip(self.a, self.b, strict=True):
            blocks.append((*pair, 1))
            for _ in range(len(x) if rounds is None else rounds):
                if len(blocks) < 2 or self._level(blocks[-2]) > self._level(blocks[-1]):
                    break
                (a2, b2, n2), (a1, b1, n1) = blocks.pop(), blocks.pop()
                add = np.logaddexp if self.kl else np.add
                blocks.append((add(a1, a2), add(b1, b2), n1 + n2))
        self.fit = np.repeat([self._level(block) for block in blocks], [n for *_, n in blocks])

    def _level(self, block):
        a, b, size = block
        return a - b if self.kl else (a - b) / size

    def values(self):
        if not self.ranks:
            return self.fit - self.a
        return self._sorted_ranks()[np.argsort(self.order)]

    def _sorted_ranks(self):
        return np.exp(self.a - self.fit) if self.kl else self.a - self.fit

    def gradient(self, upstream, epsilon=0):
        """Recovers the blocks as the runs of the fit that are equal to within `epsilon`."""
        if self.ranks:
            upstream = upstream[self.order] * (self._sorted_ranks() if self.kl else 1)
        cuts = np.flatnonzero(abs(np.diff(self.fit)) > epsilon) + 1
        logits = (self.a if self.ranks else self.b) * self.kl
        pooled = []
        for block, part in zip(np.split(logits, cuts), np.split(upstream, cuts), strict=True):
            weights = np.exp(block - block.max())
            pooled.append(weights / weights.sum() * part.sum())
        pooled = np.concatenate(pooled)
        return ((upstream - pooled) / self.strength if self.ranks else pooled)[
            np.argsort(self.order)
        ]
