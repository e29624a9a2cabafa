"""Scatter, the critic gaps and the supplement's Eq. 5 to 8, against values worked by hand."""

import math

import pytest
import torch

from tests import toys
from zerodiff_core.data import load_data
from zerodiff_core.data.splits import final_split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.protocol import confirm
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.methods.zerodiff import gaps
from zerodiff_core.methods.zerodiff.gan import Batch
from zerodiff_core.methods.zerodiff.settings import MutualSettings
from zerodiff_core.methods.zerodiff.synthesis import scatter
from zerodiff_core.methods.zerodiff_plus_plus import balancing_shares, distillation_loss
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.runtime.tensors import part
from zerodiff_core.stages.training import Training


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


@pytest.fixture
def trainer():
    """On one feature, with D_adv(x) = 2 leaky(x) and D_diff(x) = 3 leaky(x)."""
    changes = {"dfg.critic_hidden": 1, "dfg.critics": "adv,diff"}
    rows = torch.zeros(4, 1), torch.zeros(4, 0), torch.arange(4) % 3, torch.zeros(3, 1)
    trainer = toys.gan_trainer("zerodiff++", changes, "fast", "dfg", rows).model
    for name, gain in (("adv", 2), ("diff", 3)):
        critic = trainer.critics[name].critic
        critic.weight.data.fill_(1), critic.output.data.fill_(gain), critic.condition.weight.data.zero_()
    return trainer


def batch(x, x_t, fake, fake_t, t):
    blank = torch.zeros(len(t), 1)
    return Batch(*(column(*each) for each in (x, x_t, fake, fake_t)), blank, blank[:, :0], blank, torch.tensor(t))


def test_scatter():
    rows = torch.tensor([[[0.0, 0], [6, 8]], [[1, 1], [1, 1]]])
    assert scatter(rows).tolist() == [5, 0]
    assert scatter(column(0, 1, 5)).item() == pytest.approx((2 + 1 + 3) / 3)


def test_the_critic_gaps(trainer):
    training = column(1, 3, 5, 100), torch.tensor([0, 0, 1, 2])
    held_out = column(1, -5), torch.tensor([0, 1])
    # Class 0: 2 · (2 - 1). Class 1: 2 · (5 + 0.2 · 5). Class 2 has no held-out row.
    assert gaps.adversarial_gap(trainer.critics["adv"], trainer.problem.a, training, held_out).item() == pytest.approx(
        7
    )
    rows = batch([9, 9], [2, 4], [7, 7], [1, -5], [0, 1])
    assert gaps.diffusion_gap(trainer.critics["diff"], rows).item() == pytest.approx(3 * (1 + 5) / 2)


def test_the_branches_distances_use_their_own_rows_and_zerodiffs_critics(trainer):
    """Eq. 5 and 6. The rows are ZeroDiff's, the W-branch's and the M-branch's, one each."""
    report = trainer.update_critics(batch([5, 5, 5], [4, 90, 7], [4, 2, 90], [2, 90, 3], [0, 4, 8]))
    found = [report[name].item() for name in ("w_adv", "w_diff", "w_w", "w_m")]
    assert found == pytest.approx([2 * (5 - 4), 3 * (4 - 2), 2 * (5 - 2), 3 * (7 - 3)])


def test_the_distillation_losses():
    """Eq. 7 and 8. Over one step, the log of ᾱ is -0.1 · 0.999 - (β_max - 0.1) / 2 · (1 - 0.001²)."""
    diffusion, settings = Diffusion(1, others=[2.1, 4.1]), MutualSettings(1, gamma=2, form="batch")
    distances = {"adv": [1.0, 3], "diff": [4.0, 6], "w": [2.0, 6], "m": [8.0, 10]}  # their means: 2, 5, 4, 9
    rows = {name: torch.tensor(values) for name, values in distances.items()}
    kappa_w, kappa_m = 1 - math.exp(-1.0999 / 2), 1 - math.exp(-2.0999 / 2)
    for branch, t, wanted in (("w", 1, kappa_w**2 * (2 + 1)), ("m", 2, kappa_m**2 * (4 + 5))):
        assert distillation_loss(branch, rows, torch.tensor([t, t]), diffusion, settings) == pytest.approx(wanted, 1e-4)


def test_shares_pull_each_class_towards_the_median():
    scatters = torch.tensor([[1.0, 0.5, 5], [2, 1, 3], [4, 3, 6], [2, 2, 2], [1, 0.5, 0.9]])
    assert balancing_shares(scatters).tolist() == [[0.75, 0, 0.25], [1, 0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 0]]


def probe(recipe, runtime, name, data):
    choice = Choice(recipe.settings["checkpoints"], recipe.options()[0], 0, 0, [])
    return confirm(data, final_split(data, 1, 1), recipe, choice, runtime, [name])


@pytest.mark.slow
def test_balanced_branches_narrow_the_scatter_gap(runtime):
    """Under squared error. The energy score gives all branches the same spread, which leaves nothing to mix."""
    fixed = {"drg.energy": 0, "dfg.energy": 0, "drg.reconstruction": 1, "dfg.reconstruction": 1, "dfg.length": 120}
    recipes = (
        Recipe.of("zerodiff++", "fast", "", fixed | {"synthesis.mixing": mixing}, {}) for mixing in ("own", "balanced")
    )
    own, balanced = (probe(recipe, runtime, "sdi", load_data("digits")).details["sdi"] for recipe in recipes)
    assert len(own["gap"]) == 4 and balanced["gap"][-1] < 0.8 * own["gap"][-1]


@pytest.mark.slow
def test_the_gaps_are_those_of_the_training_that_was_scored(runtime, monkeypatch):
    watched, snapshot = [], gaps.WatchedTrainer.snapshot
    monkeypatch.setattr(gaps.WatchedTrainer, "snapshot", lambda t: watched.append(t.average.snapshot()) or snapshot(t))
    result = probe(toys.recipe(), runtime, "critic_gaps", toys.dataset())
    assert toys.same_tensors(watched[result.predictor.checkpoint - 1], part(result.predictor.state, "dfg"))
    assert result.details["critic_gaps"]["steps"] == [20, 40] and len(set(result.details["critic_gaps"]["adv"])) == 2


@pytest.mark.slow
def test_a_seed_that_diverges_after_its_chosen_checkpoint_keeps_its_score_under_a_probe(runtime, monkeypatch, capsys):
    stretch, data, recipe = Training._stretch, toys.dataset(), toys.recipe()

    def late(training, *arguments):
        if training.stage == "dfg" and training.done >= 20:
            raise Diverged("dfg", 21, "a loss")
        stretch(training, *arguments)

    monkeypatch.setattr(Training, "_stretch", late)
    choice = Choice(1, recipe.options()[0], 0, 0, [])
    result = confirm(data, final_split(data, 1, 1), recipe, choice, runtime, ["critic_gaps", "sdi"])
    assert result.scores["t1"] > 50 and result.details.keys() & {"critic_gaps", "sdi"} == {"sdi"}
    assert "The probe critic_gaps failed" in capsys.readouterr().err
