"""The embedded data set: two-digit numbers in handwriting, described by their seven-segment patterns."""

import numpy as np

from zerodiff_core.data.dataset import Dataset

SEGMENTS = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
TRAIN_ROWS, TEST_ROWS = 50, 20


def build_digits() -> Dataset:
    from sklearn.datasets import load_digits  # slow to import, and only this data set needs it

    images, digit = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    numbers = np.arange(100)
    unseen = (numbers // 10 + numbers % 10) % 4 == 0  # leaves every digit seen in both places
    for_test = np.arange(len(digit)) % 3 == 0
    labels = np.concatenate([np.repeat(numbers[~unseen], TRAIN_ROWS), np.repeat(numbers, TEST_ROWS)])
    is_test = np.arange(len(labels)) >= (~unseen).sum() * TRAIN_ROWS
    pools = {(d, test): np.flatnonzero((digit == d) & (for_test == test)) for d in range(10) for test in (False, True)}
    rows = zip(labels.tolist(), is_test.tolist(), strict=True)
    pairs = [[rng.choice(pools[d, test]) for d in divmod(n, 10)] for n, test in rows]
    lit = np.array([[segment in pattern for segment in "abcdefg"] for pattern in SEGMENTS], np.float32)
    return Dataset(
        name="digits",
        semantics_name="att",
        features=images[np.array(pairs)].reshape(len(labels), -1).astype(np.float32),
        labels=labels,
        semantics=np.hstack([lit[numbers // 10], lit[numbers % 10]]),
        class_names=tuple(f"{n:02}" for n in numbers),
        trainval=np.flatnonzero(~is_test),
        test_seen=np.flatnonzero(is_test & ~unseen[labels]),
        test_unseen=np.flatnonzero(is_test & unseen[labels]),
    )
