"""Attempts to read training rows back from a stored model."""

import dataclasses

import numpy as np
import pytest
import torch

from tests import toys
from zerodiff_core.adaptation import adapt
from zerodiff_core.data.splits import class_folds
from zerodiff_core.runtime.tensors import part
from zerodiff_core.stages.feature_space import apply_space
from zerodiff_core.stages.privacy import blur_exposed

NOISE = 0.7  # the within-class deviation
DATA = toys.dataset(width=16, noise=NOISE)


def model_of(data, runtime, kind, method="closed_form"):
    return toys.trial(data, toys.recipe_of(method, {"space.kind": kind}), runtime, folds=1)[1].predictor


def keeping(counts):
    """With so many training rows of each seen class."""
    rows = np.concatenate([DATA.trainval[DATA.labels[DATA.trainval] == c][:n] for c, n in enumerate(counts)])
    return dataclasses.replace(DATA, trainval=rows)


def error(model, point, row):
    """In within-class deviations, of the nearest of all rows that the model's space takes to this point."""
    space, row = part(model.state, "v"), torch.from_numpy(row)
    origin = space.get("origin", space.get("shift"))
    steps = apply_space({name: space[name] for name in space if name != "axes"}, origin + torch.eye(len(row)))
    direction = point @ torch.linalg.pinv(steps @ space["axes"] if "axes" in space else steps)
    if "axes" in space:  # whitening drops a row's length, so grant the reader the best one
        direction *= direction @ (row - origin) / (direction @ direction)
    return float((origin + direction - row).square().mean().sqrt() / NOISE)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["whiten", "minmax"])
@pytest.mark.parametrize(("copies", "apart"), [(1, 0), (6, 0), (2, 0.1)])
def test_the_only_row_of_a_class_cannot_be_read_from_its_mean(runtime, kind, copies, apart):
    data, row = keeping([copies] + [3] * (toys.SEEN - 1)), DATA.features[0]
    features = data.features.copy()
    features[data.trainval[:copies]] = row + apart * np.arange(copies)[:, None]
    model = model_of(dataclasses.replace(data, features=features), runtime, kind)
    assert 0.5 < error(model, model.state["summary.means.v"][0], row) < 1  # still a fair prototype


@pytest.mark.parametrize("apart", [[0], [0, 0.1]])
def test_nor_can_the_only_example_of_a_class(runtime, apart):
    model, errors = model_of(DATA, runtime, "whiten"), []
    centre = model.state["classifier.v.centre"]
    for row, label in zip(DATA.features[DATA.test_unseen], DATA.labels[DATA.test_unseen], strict=True):
        rows = row + np.array(apart, np.float32)[:, None]
        evidence = part(adapt(model, rows, np.full(len(rows), label)).model.state, "evidence")
        length = (model.views(row[None])["v"] - centre).norm()
        errors.append(error(model, centre + length * evidence["sums"][label] / evidence["weights"][label], row))
    assert min(errors) > 0.3 and 0.5 < np.median(errors) < 1.5  # each step's direction is a matter of chance


def test_two_rows_cannot_be_read_from_their_mean_and_the_spread(runtime):
    pair = np.setdiff1d(DATA.seen, class_folds(DATA, 1, 1)[0].unseen)[0]  # validation needs its second row
    data, row = keeping(1 + (DATA.seen == pair)), DATA.features[DATA.labels == pair][0]
    model = model_of(data, runtime, "minmax")
    summary = part(model.state, "summary")
    steps = [sign * axis * (len(data.trainval) / 2) ** 0.5 for axis in summary["factor"] for sign in (-1, 1)]
    assert min(error(model, summary["means.v"][pair] + step, row) for step in [0, *steps]) > 0.5


def test_an_outlier_cannot_be_read_from_the_bounds_of_the_columns(runtime):
    features = DATA.features.copy()
    features[0] = 12
    model = model_of(dataclasses.replace(DATA, features=features), runtime, "minmax")
    assert min(error(model, torch.full((16,), bound), features[0]) for bound in (0.0, 1.0)) > 0.5


def test_the_blur_takes_the_other_rows_to_repeat_and_spares_them():
    x, labels = torch.from_numpy(DATA.features[11:288]).relu(), torch.from_numpy(DATA.labels[11:288])
    blurred = blur_exposed(x, labels)
    assert blurred[1:].equal(x[1:]) and blurred.min() == 0 and blurred.equal(blur_exposed(x, labels))
    torch.testing.assert_close(blur_exposed(50 * x - 3, labels), 50 * blurred - 3, atol=1e-3, rtol=0)
    swapped = torch.cat([x[:1], x[1:].flip(0)]), torch.cat([labels[:1], labels[1:].flip(0)])  # the same statistics
    assert (blur_exposed(*swapped)[0] - blurred[0]).abs().mean() > 0.1
