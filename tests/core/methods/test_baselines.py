"""Each baseline's own losses against values worked by hand, and its step against plain autograd."""

import math

import numpy as np
import pytest
import torch
from torch import tensor

from tests import toys
from zerodiff_core.methods.baselines import ale, cegan, classnorm, closed_form, ddgan, dfcaflow, sdvae
from zerodiff_core.methods.baselines.closed_form import KernelSettings
from zerodiff_core.methods.plain_twin import make_plain
from zerodiff_core.nets.layers import Relation
from zerodiff_core.nets.losses import decoder_loss, draw_latent, reconstruction_loss
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages.classifier import log_priors
from zerodiff_core.stages.model_trainer import ModelTrainer

LOG2, LOG3 = math.log(2), math.log(3)


def near(value):
    return pytest.approx(value, rel=1e-4, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("method", toys.MODELS)
def test_iterations_equal_plain_autograd_with_torchs_adam(float64, method, preset):
    def trainer():
        return ModelTrainer(toys.model(method, preset=preset), Hardware("cpu", "float64", 1))

    tuned = trainer().model
    start = {name: weight.clone() for name, weight in tuned.named_parameters()}
    for _ in range(3):
        tuned.step()
    plain = make_plain(trainer().model)
    for _ in range(3):
        plain.step()
    torch.testing.assert_close(tuned.state_dict(), plain.state_dict(), atol=1e-7, rtol=0)
    still = {name for name, weight in tuned.named_parameters() if name.endswith("weight") and weight.equal(start[name])}
    assert still == ({"softmax.weight"} if method == "clswgan" else set())


def test_the_wgan_losses(monkeypatch):
    """Scores of 5 and 2, and a slope of 3: 2 · (10 · (3 - 1)² - 3) for the critic, and -2 · 2 for the generator."""
    model, losses = toys.model("zla", {"model.critic_weight": 2, "model.energy": 0}), []
    monkeypatch.setattr(model.critic, "forward", lambda *_: (tensor([[5.0], [2]]), tensor([3.0])))
    monkeypatch.setattr(model.critic, "score", lambda *_: tensor([2.0]))
    monkeypatch.setattr(model, "descend", lambda loss, *names: losses.append((loss.item(), *names)))
    model.step()
    assert losses == [(74, "critic"), (74, "critic"), (-4, "generator")]


def test_clswgans_softmax_knows_the_real_rows_and_judges_the_fake_ones():
    model = toys.model("clswgan", {"model.class_weight": 0.5})
    model.softmax.weight.zero_()
    x, labels, a = model.batch()
    assert model.fake_terms(x, x, labels, a)["class"].item() == near(0.5 * math.log(9))
    ModelTrainer(model, toys.CPU)
    assert model.fake_terms(x, -x, labels, a)["class"] < 0.4 * math.log(9)


def test_the_vae_terms():
    torch.manual_seed(0)
    z, kl = draw_latent(tensor([[1, math.log(4)]]).expand(50_000, 2))
    assert kl.item() == near((1 + 4 - 1 - math.log(4)) / 2)
    assert [z.mean().item(), z.std().item()] == pytest.approx([1, 2], abs=0.03)
    output, x = tensor([[0, LOG3]]), tensor([[0.5, 1]])
    assert reconstruction_loss(output, x, bounded=True).item() == near(LOG2 + math.log(4 / 3))
    assert reconstruction_loss(output, x, bounded=False).item() == near(0.25 + (LOG3 - 1) ** 2)


def test_tfvaegans_decoder_loss_and_feedback():
    assert decoder_loss(tensor([[3.0, 0]]), tensor([[0.0, 4]])).item() == near((27 + 64) / 5)
    fed, unfed = (toys.model("tfvaegan", {"model.feedback": strength, "model.energy": 0}) for strength in (100, 0))
    z, a = torch.randn(4, fed.latent), fed.problem.a[:4]

    def changed(training):
        return (fed.train(training).decode(z, a) != unfed.train(training).decode(z, a)).any(1).tolist()

    assert changed(True) == [False, False, True, True] and changed(False) == [True] * 4


def test_cegans_instance_loss():
    """Rows 0 and 1 each have a positive at cosine 1 and a negative at 0. Row 2 has no positive."""
    p = tensor([[1.0, 0], [1, 0], [0, 1]])
    assert cegan.instance_loss(p, tensor([0, 0, 1]), 0.5).item() == near(math.log(1 + math.e**-2))
    assert cegan.instance_loss(p, tensor([0, 1, 2]), 0.5).item() == 0


def test_cegans_class_loss(monkeypatch):
    model = toys.model("cegan", {"model.temperature": 0.5, "model.contrastive_weight": 3})
    monkeypatch.setattr(model.comparator, "forward", lambda h, a: tensor([[LOG3 / 2, 0]]).expand(len(h), 2))
    x, labels = model.problem.x[:2], tensor([0, 1])
    assert model.fake_terms(x, x, labels, None)["class"].item() == near(3 * (math.log(4 / 3) + math.log(4)) / 2)


def test_a_relation_scores_every_pair_of_a_row_and_a_class():
    net = Relation(1, 1, 1, leak=0.5).requires_grad_(False)
    for weight, value in ((net.of_rows.weight, 1), (net.of_classes.weight, -1), (net.output, 2), (net.bias, 1)):
        weight.fill_(value)
    assert net(tensor([[3.0], [0]]), tensor([[1.0], [4]])).tolist() == [[5, 0], [0, -3]]


def test_sdvaes_losses():
    assert sdvae.relation_loss(tensor([[LOG3, 0]]), tensor([0])).item() == near((0.25**2 + 0.5**2) / 2)
    assert sdvae.total_correlation(tensor([[0.9, 0.2], [0.5, 0.4]])).item() == near(0.4)
    assert sdvae.discriminator_loss(tensor([[LOG3, 0]]), tensor([[LOG3, 0]])).item() == near(math.log(4 / 3 * 4))


def test_the_flow_inverts_and_its_log_determinant_is_its_jacobians(float64):
    assert dfcaflow.likelihood_loss(tensor([[1.0, 3]]), tensor([4.0])).item() == near(5 / 2 - 4 / 2)
    flow = toys.model("dfcaflow", {"model.blocks": 2}).flow
    for net in flow.nets:
        for layer in net.layers:
            layer.weight.mul_(20)
    x, c = torch.randn(1, 11), torch.randn(1, 32)
    z, log_det = flow(x, c)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow(x, c)[0], x).squeeze()
    torch.testing.assert_close([flow.inverse(z, c), log_det[0]], [x, jacobian.slogdet()[1]])
    assert log_det.abs() > 0.1


def test_ddgans_critic_loss():
    loss = ddgan.critic_loss(tensor([[LOG3], [0]]), tensor([3.0]), penalty=0.2)
    assert loss.item() == near(math.log(4 / 3) + LOG2 + 0.1 * 9)


def test_class_normalisation_goes_by_the_seen_classes():
    assert classnorm.class_norm(tensor([[1.0], [3], [8]]), seen=2).flatten().tolist() == near([-0.5, 0.5, 3])


def test_zlas_priors():
    assert log_priors(tensor([0, 0, 1]), unseen=2, seen_odds=3).exp().tolist() == near([1 / 2, 1 / 4, 1 / 8, 1 / 8])


def test_the_closed_form():
    """The kernel is 1/2 between the seen classes, and 1/2 and 1/4 from the unseen one, so the weights are ±2/3."""
    distances, means = tensor([[0.0, 1], [1, 0], [1, 2]]), tensor([[1.0], [-1]])
    predicted = closed_form.predict_means(distances, means, KernelSettings(width=LOG2 / 2, ridge=1))
    assert predicted.flatten().tolist() == near([-1 / 4, 1 / 4, 1 / 6])


def test_ales_ranking_loss():
    """The first row's class is beaten by two others, by 1.5 and 0.5 with the margin. The second row's by none."""
    scores = tensor([[1.0, 1.5, 0.5, -9], [0, 5, 0, 0]])
    assert ale.ranking_loss(scores, tensor([0, 1]), margin=1).item() == near((1 + 1 / 2) * (1.5 + 0.5) / 2 / 2)


def test_eszsls_t1_is_that_of_its_own_bilinear_scores(runtime):
    data = toys.dataset(noise=2)
    fixed = {"space.kind": "minmax", "model.semantics.kind": "raw", "model.row_ridge": 0.5, "model.class_ridge": 2}
    result = toys.trial(data, toys.recipe_of("eszsl", fixed), runtime, folds=1)[1]

    rows = result.predictor.embed(data.features).astype(float)
    a = data.semantics / np.linalg.norm(data.semantics, axis=1, keepdims=True)
    x, y, seen = rows[data.trainval], np.eye(toys.SEEN)[data.labels[data.trainval]], a[: toys.SEEN]
    left, right = (
        g + ridge * np.trace(g) / len(g) * np.eye(len(g)) for g, ridge in ((x.T @ x, 0.5), (seen.T @ seen, 2))
    )
    scores = rows[data.test_unseen] @ np.linalg.inv(left) @ x.T @ y @ seen @ np.linalg.inv(right) @ a.T
    right_answers = scores[:, toys.SEEN :].argmax(1) + toys.SEEN == data.labels[data.test_unseen]
    assert 30 < result.scores["t1"] == pytest.approx(100 * right_answers.mean()) and not right_answers.all()
    raw = result.predictor.raw_scores(data.features[data.test_unseen])
    assert raw / raw.std() == pytest.approx(scores / scores.std(), abs=1e-3)
