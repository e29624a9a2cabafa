"""The CUDA path: its rules on a fake card, `doctor`'s advice, and its checks on a real card if there is one."""

import gc
import weakref
from dataclasses import replace

import pytest
import torch

from tests import toys
from tests.fake_card import CARD, BrokenRule, fake_card
from zerodiff_core import doctor
from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.errors import InputError
from zerodiff_core.evaluation.protocol import confirm, validate, with_trust
from zerodiff_core.runtime import card
from zerodiff_core.runtime.card import Card
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages import training
from zerodiff_core.stages.resume_state import ResumeState

SHORT = {f"{stage}.length": 2 for stage in ("model", "drg", "dfg")} | {"head.iterations": 2, "checkpoints": 1}
SHORT |= {"classifier.epochs": 1, "synthesis.n_syn": 2, "classifier.smoothing": 0.5, "classifier.r_weight": 0.5}


@pytest.mark.parametrize(
    ("mistake", "while_capturing"),
    [
        (lambda x: x + torch.ones(3), False),
        (lambda x: torch.ones(3)[x.long()], False),
        (lambda x: x.sum().item(), True),
        (lambda x: x[x > 0], True),
        (lambda x: x.long().bincount(), True),
        (lambda x: x.new_tensor([1, 2]), True),
        (lambda x: x * torch.rand(()), True),
    ],
)
def test_the_fake_card_refuses_what_cuda_does(mistake, while_capturing):
    with fake_card() as rules:
        x = torch.tensor([0.0, 1, 2], device=CARD.device)
        assert (x * torch.tensor(2.0))[torch.tensor([2])].tolist() == [4]
        if while_capturing:
            mistake(x)
        rules.capturing = while_capturing
        with pytest.raises(BrokenRule):
            mistake(x)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "changes", "preset"),
    [
        *((method, {}, "fast") for method in toys.ON_FEATURES),
        ("zerodiff", {"space.kind": "standard", "classifier.kind": "gaussian", "classifier.borrowing": 0.5}, "fast"),
        ("zerodiff", {}, "authors"),
    ],
)
def test_a_whole_trial_keeps_cudas_rules_and_scores_as_on_the_cpu(tmp_path, method, changes, preset):
    data, recipe = toys.dataset(), toys.recipe_of(method, SHORT | changes, preset)
    data = replace(data, trainval=data.trainval[10:])  # a class of two rows, which serve as examples
    recipe, folds = recipe.fixing(recipe.options()[0]), class_folds(data, 1, 1)

    def scores(hardware):
        runtime = toys.runtime(tmp_path, hardware)
        [choice] = validate(data, folds, recipe, runtime)
        if method == "closed_form":
            choice = with_trust(data, folds, recipe, choice, runtime)
        return confirm(data, final_split(data, 1, 0), recipe, choice, runtime).scores

    with fake_card():
        on_card = scores(CARD)
    assert on_card == pytest.approx(scores(toys.CPU), abs=1)


def test_a_graph_is_gone_before_the_next_is_made(runtime, monkeypatch):
    graphs = []

    def stepper(trainer, device):
        assert not any(graph() for graph in graphs)
        graphs.append(weakref.ref(step := lambda: trainer.step()))
        return step

    monkeypatch.setattr(training, "stepper", stepper)
    gc.disable()  # a collection may come at any time, or not at all
    try:
        toys.trial(toys.dataset(), toys.recipe_of("zerodiff", SHORT | {"checkpoints": 2}), runtime)
    finally:
        gc.enable()
    assert len(graphs) == 3 * 3  # the head, R and G, of two folds and a seed


@pytest.mark.parametrize(
    ("found", "cuda", "advice"),
    [
        (Card("NVIDIA A10", "535.183.01", "8.6"), "13.0", "needs 580: upgrade the driver"),
        (Card("Tesla V100", "580.65.06", "7.0"), "13.0", "needs 7.5: use a newer card"),
        (Card("NVIDIA L4", "580.65.06", "8.9"), None, "install its CUDA build"),
    ],
)
def test_a_card_that_cannot_be_used_gets_advice(monkeypatch, capsys, found, cuda, advice):
    monkeypatch.setattr(card, "cards", lambda: [found])
    monkeypatch.setattr(card, "built_for", lambda: ["sm_75", "sm_90", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    finding = doctor.card_finding()
    assert not finding.ok and advice in finding.found
    assert Hardware.choose().device == "cpu" and advice in capsys.readouterr().err
    with pytest.raises(InputError, match=advice):
        Hardware.choose("cuda")
    assert not card.fault_of(Card("NVIDIA H100", "580.65.06", "9.0"), "13.0", card.built_for())


@pytest.mark.slow
def test_the_doctors_checks_of_the_step_pass_and_can_fail(monkeypatch):
    hardware = Hardware.choose()  # a real card, if there is one

    def failed():
        return {each.subject for each in doctor.step_findings(hardware, (16, 5, 16, 8)) if not each.ok}

    assert not failed()
    monkeypatch.setattr(doctor, "METHODS", ["vaegan"])
    monkeypatch.setattr(doctor, "stepper", lambda *_: dict)
    monkeypatch.setattr(ResumeState, "load", lambda _: None)
    assert failed() == {"vaegan", "resuming"}
