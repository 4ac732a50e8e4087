"""The statistical properties of the sample order."""

import numpy as np

from ssed.review.sampling import compute_stratified_order


def test_every_prefix_is_unbiased_and_proportional_to_the_strata():
    strata = np.array([np.arange(200) % 5, np.arange(200) // 150])
    orders = np.array([compute_stratified_order(strata, seed) for seed in range(500)])
    assert (np.sort(orders) == np.arange(200)).all()
    counts = np.array([np.bincount(strata[0, order[:20]], minlength=5) for order in orders])
    assert counts.min() >= 2
    assert counts.std() < 1  # 1.7 in a simple random sample
    probabilities = np.bincount(orders[:, :20].ravel()) / 500
    assert 0.05 < probabilities.min() < probabilities.max() < 0.15
    assert [len(compute_stratified_order(strata[:, :size], 0)) for size in (0, 1, 2)] == [0, 1, 2]
