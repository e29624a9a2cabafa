"""The diffusion, the losses, the metrics and the choice, against values worked by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import toys
from zerodiff_core.evaluation.compare import difference
from zerodiff_core.evaluation.metrics import NO_PENALTY, PENALTIES, accuracy
from zerodiff_core.evaluation.selection import choose
from zerodiff_core.methods.zerodiff.losses import mutual_loss
from zerodiff_core.methods.zerodiff.settings import MutualSettings
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.stages.batches import Batches
from zerodiff_core.stages.classifier import classify, fit_classifier
from zerodiff_core.stages.contrastive import contrastive_loss
from zerodiff_core.stages.feature_space import _eigen, apply_space, class_means, fit_space
from zerodiff_core.stages.settings import SpaceSettings
from zerodiff_core.stages.synthesis import TrainingSet

T = torch.arange(4)


def with_noise(monkeypatch, value):
    monkeypatch.setattr(torch, "randn_like", lambda x: torch.full_like(x, value))


def near(values):
    return pytest.approx(values, rel=1e-3, abs=1e-6)


def test_the_schedule(monkeypatch):
    diffusion = Diffusion(4)
    with_noise(monkeypatch, 0)
    x_t, x_next = (x.flatten() ** 2 for x in diffusion.pair(torch.ones(4, 1), T))
    assert x_t.tolist() == near([1, 0.5217, 0.07868, 0.003429])
    assert (1 - x_next / x_t).tolist() == near([0.4783, 0.8492, 0.9564, 0.9874])
    assert diffusion.kappa.tolist() == near([0.2777, 0.7195, 0.9414, 0.9934])


def test_a_pair_comes_from_one_chain_with_unit_variance():
    torch.manual_seed(0)
    x_t, x_next = Diffusion(4).pair(torch.randn(1, 200_000), torch.tensor([1]))
    covariance = torch.cat([x_t, x_next]).cov().flatten().tolist()
    assert covariance == pytest.approx([1, 0.3883, 0.3883, 1], abs=0.01)  # √(1 - β_2)


def test_the_posterior(monkeypatch):
    """At t = 1: √0.5217 · 0.8492 / 0.9213, √0.1508 · 0.4783 / 0.9213, and √(0.4783 / 0.9213 · 0.8492)."""
    posterior, one, zero = Diffusion(4).posterior, torch.ones(2, 1), torch.zeros(2, 1)
    with_noise(monkeypatch, 0)
    assert posterior(one, zero, T[:2]).flatten().tolist() == near([1, 0.6658])
    assert posterior(zero, one, T[:2]).flatten().tolist() == near([0, 0.2016])
    with_noise(monkeypatch, 1)
    assert posterior(zero, zero, T[:2]).flatten().tolist() == near([0, 0.6640])


@pytest.mark.parametrize(("steps", "times"), [(1, [3]), (2, [3, 2]), (4, [3, 2, 1, 0]), (9, [3, 2, 1, 0])])
def test_sampling_walks_back_through_the_posterior(monkeypatch, steps, times):
    with_noise(monkeypatch, 0)
    calls = []

    def denoise(x, t):
        calls.append((t.item(), x.item()))
        return torch.full_like(x, len(calls))

    assert Diffusion(4).chain(denoise, torch.zeros(1, 1), steps)[-1].item() == len(times)
    assert [t for t, _ in calls] == times
    assert [x for _, x in calls[:2]] == near([0, 0.05782][:steps])  # √0.003429 · 0.9874


@pytest.mark.parametrize(
    ("form", "expected"),
    [("batch", 0.7195**2 * (1 + 3) + 2), ("row", 0.7195**2 * (2 + 3) + 2), ("authors", 0.5217 * (5 + 10) + 5)],
)
def test_the_mutual_loss(form, expected):
    gaps = {"adv": torch.tensor([1.0, 3]), "diff": torch.tensor([2.0, 0]), "rep": torch.tensor([4.0, 4])}
    loss = mutual_loss(gaps, torch.tensor([1, 1]), Diffusion(4), MutualSettings(1, 2, form))
    assert loss.item() == near(expected)


def test_the_contrastive_loss():
    """Each row has one positive at cosine 1, and two negatives at cosine 0."""
    h = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    expected = -math.log(math.e**2 / (math.e**2 + 2))
    assert contrastive_loss(h, torch.tensor([0, 0, 1, 1]), 0.5).item() == near(expected)


def test_the_metrics():
    """Columns 0 and 1 are seen. The rows' margins are 0.5, 0.125, 0.25, 0.375, -0.25 and 0.25."""
    rows = [
        (0, [0.5, 0, 0, 0]),
        (0, [0.125, 0, 0, 0]),
        (1, [0.25, 0, 0, 0]),  # wrong among the seen classes
        (2, [0.5, 0, 0.125, 0]),
        (2, [0, 0, 0.25, 0]),
        (3, [0.5, 0, 0.25, 0]),  # wrong among the unseen ones
    ]
    result = accuracy([np.array([scores]) for _, scores in rows], np.array([label for label, _ in rows]), seen=2)
    at = {penalty: np.flatnonzero(np.isclose(PENALTIES, penalty))[0] for penalty in (0, 0.2, 0.4, 0.6)}
    assert at[0] == NO_PENALTY
    assert [(result.u[i], result.s[i]) for i in at.values()] == [(25, 50), (25, 25), (50, 25), (50, 0)]
    assert result.h[list(at.values())].tolist() == near([100 / 3, 25, 100 / 3, 0])
    assert result.t1 == 50
    assert result.ausuc == (25 * 50 + 25 * 25) / 100


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 5), st.integers(0, len(PENALTIES) - 1))
def test_the_metrics_equal_a_count_of_predictions(seed, seen, unseen, at):
    rng = np.random.default_rng(seed)
    labels = np.append(rng.integers(seen + unseen, size=30), [0, seen])
    scores = rng.random((32, seen + unseen)) + 0.3 * np.eye(seen + unseen)[labels]
    predicted = (scores - PENALTIES[at] * (np.arange(seen + unseen) < seen)).argmax(1)
    per_class = {c: 100 * np.mean(predicted[labels == c] == c) for c in np.unique(labels)}
    result = accuracy([scores], labels, seen)
    assert result.s[at] == pytest.approx(np.mean([v for c, v in per_class.items() if c < seen]), abs=1e-9)
    assert result.u[at] == pytest.approx(np.mean([v for c, v in per_class.items() if c >= seen]), abs=1e-9)
    by_class = accuracy([scores - PENALTIES[at] * (np.arange(seen + unseen) < seen)], labels, seen).by_class()
    assert by_class["seen"] + by_class["unseen"] == pytest.approx(list(per_class.values()))


def test_the_choice_is_one_maximum_of_the_mean_and_not_the_last_checkpoint():
    """S12. Each fold alone would choose otherwise."""
    folds = np.zeros((2, 3, 2, len(PENALTIES)))
    folds[:, :, 1, 60] = [30, 70, 50]
    folds[0, 0, 0, 10] = folds[1, 2, 0, 90] = 99
    choice = choose(folds, [{"x": 0}, {"x": 1}])
    assert (choice.checkpoint, choice.cheap, choice.penalty, choice.val_h) == (2, {"x": 1}, 0.1, 70)
    assert choice.curve == [49.5, 70, 50]


@pytest.mark.parametrize("width", [6, 60])
def test_whitening_keeps_the_mahalanobis_angles_between_class_means(float64, width):
    torch.manual_seed(0)
    labels = torch.arange(5).repeat(8)
    x = (torch.randn(40, width) + torch.randn(5, width)[labels]) * torch.rand(width)
    space, means = fit_space(x, labels, SpaceSettings("whiten", 0.5, 0.3, 256)), class_means(x, labels)
    within = ((x - means[labels]) / space["unit"]).T.cov(correction=0)
    centred = (means - x.mean(0)) / space["unit"]
    gram = centred @ torch.linalg.inv(0.7 * within + 0.3 * within.diag().mean() * torch.eye(width)) @ centred.T
    projected = apply_space(space, means)
    assert projected.shape == (5, 4)
    cosines = gram / gram.diag().outer(gram.diag()).sqrt()
    torch.testing.assert_close(projected @ projected.T / 4, cosines)


@pytest.mark.parametrize(("balanced", "share"), [(True, 0.5), (False, 0.1)])
def test_balanced_batches_draw_a_small_class_as_often_as_a_large_one(balanced, share):
    torch.manual_seed(0)
    rows = Batches((torch.arange(10) == 3).long(), 2, toys.recipe({"dfg.balanced": balanced}).build({}).dfg).draw(500)
    assert (rows == 3).float().mean() == pytest.approx(share, abs=0.02) and len(rows.unique()) == 10


def test_the_cosine_classifier():
    """Two seen classes at ±x. The model puts the first at +y, and an unseen class at (3, 4)."""
    real, synthetic = torch.tensor([[1.0, 0], [-1, 0]]), torch.tensor([[0.0, 1], [-1, 0], [3, 4]])
    task = SimpleNamespace(labels=torch.arange(2), seen=2, stream=())
    evidence = TrainingSet(
        task, toys.CPU, {"v": real}, torch.zeros(3, 1), lambda classes: {"v": synthetic[classes]}, 500
    )

    def scores(smoothing, crowding):
        settings = toys.recipe({"classifier.smoothing": smoothing, "classifier.crowding": crowding}).build({})
        return classify(fit_classifier(evidence, settings.classifier), {"v": 5 * real[:1]})[0].tolist()

    assert scores(0, 0) == near([1, -1, 0.6])
    assert scores(0.5, 0) == near([0.5**0.5, -1, 0.6])
    # The nearest row of another class has the cosines -1, -1 and 0.6, whose mean is -7/15.
    assert scores(0, 0.5) == near([1 + 4 / 15, -1 + 4 / 15, 0.6 - 8 / 15])


def seeds_of(accuracies):
    return {seed: {"seen": list(row), "unseen": list(row)} for seed, row in enumerate(accuracies)}


def test_a_small_gap_is_clear_when_it_is_paired_and_only_shared_seeds_count():
    base = np.random.default_rng(0).uniform(10, 90, size=(4, 30))
    found = difference(seeds_of(base + 1), seeds_of(base[:3]))
    assert found.clear and found.seeds == 3 and [found.mean, found.low, found.high] == pytest.approx([1] * 3, abs=0.05)
    assert not difference(seeds_of(base + 1), seeds_of(base[:2])).clear and difference(seeds_of(base), {}) is None


@pytest.mark.parametrize("axis", [0, 1])
def test_a_gap_from_one_seed_or_one_class_is_not_clear(axis):
    base = np.full((6, 6), 50.0)
    lucky = base + 30 * np.expand_dims(np.arange(6) == 0, axis)
    found = difference(seeds_of(lucky), seeds_of(base))
    assert found.mean == pytest.approx(5) and not found.clear


def test_many_classes_get_the_same_directions_from_the_smaller_problem():
    torch.manual_seed(0)
    means = torch.randn(40, 5)
    solved = torch.arange(1, 6)[:, None] * means.T
    spread, directions = _eigen(means, solved)
    assert directions.shape == (40, 5)
    torch.testing.assert_close((directions * spread @ directions.T).float(), means @ solved, atol=1e-4, rtol=1e-4)
