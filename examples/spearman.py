"""Trains a small model to put items in order, by maximizing a soft Spearman correlation.

The model sees only how the items of each list rank, never their scores.
Run it with `python examples/spearman.py`.
"""

import torch
from torch import Tensor, nn

from tiebreak import kernels

FEATURES = 8
LIST_LENGTH = 32
# For scores with a standard deviation of 1, this gives nearly hard ranks that mostly have a slope.
STRENGTH = 2.5 / LIST_LENGTH


def make_lists(count: int) -> tuple[Tensor, Tensor]:
    """Lists of items, and each item's rank by a hidden nonlinear score."""
    items = torch.randn(count, LIST_LENGTH, FEATURES)
    hidden = items[..., 0] * items[..., 1] + items[..., 2].abs() - items[..., 3].tanh()
    return items, hard_rank(hidden)


def hard_rank(scores: Tensor) -> Tensor:
    return kernels.argsort(kernels.argsort(scores)) + 1.0


def correlation(a: Tensor, b: Tensor) -> Tensor:
    """Pearson's coefficient of each pair of rows, averaged. Of ranks, it is Spearman's."""
    centred = (each - each.mean(-1, keepdim=True) for each in (a, b))
    return nn.functional.cosine_similarity(*centred, dim=-1).mean()


def spearman_loss(scores: Tensor, ranks: Tensor) -> Tensor:
    # Left free, the scores would spread until their ranks are hard and the gradient is zero.
    standardized = nn.functional.layer_norm(scores, scores.shape[-1:])
    return 1 - correlation(kernels.soft_rank(standardized, "l2", STRENGTH), ranks)


def train(steps: int = 300) -> tuple[float, float]:
    """The Spearman correlation on unseen lists, before and after training."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, 1), nn.Flatten(-2))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    unseen_items, unseen_ranks = make_lists(256)

    @torch.no_grad()
    def evaluate() -> float:
        return correlation(hard_rank(model(unseen_items)), unseen_ranks).item()

    before = evaluate()
    for _ in range(steps):
        items, ranks = make_lists(16)
        optimizer.zero_grad()
        spearman_loss(model(items), ranks).backward()
        optimizer.step()
    return before, evaluate()


if __name__ == "__main__":
    before, after = train()
    print(f"Spearman correlation on unseen lists: {before:.3f} before training, {after:.3f} after")
