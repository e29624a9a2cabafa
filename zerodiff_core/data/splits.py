"""Which rows train and which are scored. Copies of a row stay together, and features decide nothing else."""

from dataclasses import dataclass, field, replace

import numpy as np

from zerodiff_core.data.dataset import Dataset, Indices
from zerodiff_core.errors import InputError
from zerodiff_core.runtime.keys import derive_seed

CLASS_GROUPS = 4  # a fold holds out a quarter of the classes, also when fewer folds are run
STANDARD = 0
TRAIN_SHARE = 0.8
THIN_SHARE, THIN_ROWS = 1 / 3, 30  # a class is thin below this share of a typical one's rows, and below this many
ROUGH_BELOW = 5  # held-out classes, for an estimate of accuracy


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    ratio: float
    seed: int
    train: Indices
    held_out: Indices
    unseen: Indices  # classes
    examples: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # the rows of thin classes

    @property
    def makes_model(self) -> bool:
        """What is fitted on a fold is only scored."""
        return self.name == "final"


def kept_rows(data: Dataset, ratio: float, seed: int) -> Indices:
    """`ratio` of each seen class's rows, at least one. Seed 0 takes the published subset, where there is one."""
    drawn = _share(data, data.trainval, ratio, _rng("keep", seed))
    if seed or ratio not in data.subsets:
        return drawn
    given = data.subsets[ratio]
    return np.union1d(given, drawn[~np.isin(data.labels[drawn], data.labels[given])])


def trained_classes(data: Dataset) -> Indices:
    """The seen classes but for the thin ones, whose few rows serve better as examples: see `adaptation`."""
    labels, seen = data.labels[np.unique(data.originals[data.trainval])], data.seen
    if len(seen) <= CLASS_GROUPS:
        return seen
    counts = np.bincount(labels)
    trained = seen[counts[seen] >= min(THIN_SHARE * float(np.median(counts[labels])), THIN_ROWS)]
    return trained if len(trained) >= CLASS_GROUPS else seen


def final_split(data: Dataset, ratio: float, seed: int) -> Split:
    test = np.concatenate([data.test_seen, data.test_unseen])
    kept = kept_rows(data, ratio, seed) if len(data.trainval) else data.trainval
    trains = np.isin(data.labels[kept], trained_classes(data))
    return Split("final", ratio, seed, kept[trains], test, data.unseen, kept[~trains])


def class_folds(data: Dataset, ratio: float, count: int, seed: int = 0) -> list[Split]:
    """Folds of the kept rows, in each of which some seen classes stand in as unseen.

    A `count` of STANDARD gives one fold, of the data set's own validation classes.
    """
    groups, trained = max(count, CLASS_GROUPS), trained_classes(data)
    if len(trained) < groups:
        raise InputError(f"{data.id} has {len(trained)} classes to train on, and validation needs at least {groups}")
    kept = final_split(data, ratio, seed).train
    folds = []
    drawn = np.array_split(_rng("folds").permutation(trained), groups)[:count]
    for index, classes in enumerate([_standard_classes(data, trained)] if count == STANDARD else drawn):
        stand_ins = np.isin(data.labels[kept], classes)
        train = _share(data, kept[~stand_ins], TRAIN_SHARE, _rng("fold", index), leave=1)
        if len(train) == (~stand_ins).sum():
            raise InputError(
                f"{data.id} at {ratio * 100:g}% keeps only one row a class, copies aside, which leaves no row of a "
                f"seen class to validate on in fold {index}. Use a larger ratio or more data"
            )
        folds.append(Split(f"fold{index}", ratio, seed, train, np.setdiff1d(kept, train), np.sort(classes)))
    return folds


def outer_split(data: Dataset, number: int) -> Dataset:
    """A data set whose test rows are cut from `trainval`: for developing a method without the official test rows."""
    rng = _rng("outer", number)
    unseen = np.isin(data.labels[data.trainval], rng.permutation(data.seen)[: len(data.seen) // CLASS_GROUPS])
    train = _share(data, data.trainval[~unseen], TRAIN_SHARE, rng, leave=1)
    test_seen = np.setdiff1d(data.trainval[~unseen], train)
    if not unseen.any() or not len(test_seen):
        raise InputError(f"{data.id} has too few classes or rows to cut an outer split from")
    return cut(data, train, np.concatenate([test_seen, data.trainval[unseen]]))


def redrawn(data: Dataset, number: int) -> Dataset:
    """The same rows, with as many unseen classes as before, drawn from all. For `--class-splits`."""
    if data.fine_tuned:
        raise InputError(f"{data.id} came fine-tuned on its seen classes, so none of them can become unseen")
    rng, rows = _rng("draw", number), np.concatenate([data.trainval, data.test_seen, data.test_unseen])
    classes = np.unique(data.labels[rows])
    count = len(np.unique(data.labels[data.test_unseen])) or len(classes) // CLASS_GROUPS
    unseen = np.isin(data.labels[rows], rng.permutation(classes)[:count])
    train = _share(data, rows[~unseen], TRAIN_SHARE, rng, leave=1)
    found = cut(data, train, np.setdiff1d(rows, train))
    if not found.has_full_test:
        raise InputError(f"{data.id} has too few classes or rows to draw other unseen classes from")
    return replace(found, draw=number, validation_classes=())


def cut(data: Dataset, train: Indices, test: Indices) -> Dataset:
    """A data set of these rows alone."""
    seen = np.isin(data.labels[test], data.labels[train])
    return replace(data, trainval=train, test_seen=test[seen], test_unseen=test[~seen], subsets={}, sampleless=())


def without_leaks(data: Dataset) -> Dataset:
    """Test rows that copy training rows go."""
    leaked = data.copies_training_row(data.test_seen)
    return replace(data, test_seen=data.test_seen[~leaked]) if leaked.any() else data


def check_estimable(data: Dataset) -> None:
    """One held-out class has no other to be confused with."""
    if (count := len(trained_classes(data))) < 2 * CLASS_GROUPS:
        raise InputError(
            f"{data.id} has no test rows to give H, and its {count} classes to train on are too few to estimate "
            f"accuracy from: that takes {2 * CLASS_GROUPS}"
        )


def with_test_rows(data: Dataset) -> Dataset:
    """Data that has none gives up some classes and rows, which no search then sees."""
    if data.has_full_test:
        return data
    check_estimable(data)
    return replace(outer_split(data, 0), whole=data)


def _standard_classes(data: Dataset, trained: Indices) -> Indices:
    classes = np.intersect1d(np.array(data.validation_classes, np.int64), trained)
    if not 0 < len(classes) < len(trained) - 1:
        raise InputError(f"{data.id} has no standard validation classes, which `val_loc` gives: validate on folds")
    return classes


def _rng(*name: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*name))


def _share(data: Dataset, rows: Indices, share: float, rng: np.random.Generator, leave: int = 0) -> Indices:
    """A random share of each class's distinct rows, with their copies: all but `leave` at most, and one at least."""
    rows = np.sort(rows)
    _, first = np.unique(data.originals[rows], return_index=True)
    shuffled = rng.permutation(rows[np.sort(first)])
    by_class = shuffled[np.argsort(data.labels[shuffled], kind="stable")]
    groups = np.split(by_class, np.flatnonzero(np.diff(data.labels[by_class])) + 1)
    drawn = np.concatenate([g[: max(1, min(len(g) - leave, round(share * len(g))))] for g in groups])
    return rows[np.isin(data.originals[rows], data.originals[drawn])]
