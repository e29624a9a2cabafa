"""The tuned step against its slow twin: plain autograd with a double backward, and torch's own Adam."""

import itertools
from dataclasses import replace
from unittest import mock

import pytest
import torch
from torch.nn.functional import binary_cross_entropy, normalize

from tests import toys
from tests.fake_card import CARD, fake_card
from zerodiff_core.methods.plain_twin import plain_score, plain_scores_and_slope
from zerodiff_core.methods.step_timing import bench_trainer
from zerodiff_core.nets import layers
from zerodiff_core.nets.critic import Critic
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages.training import stepper

DOUBLE = Hardware("cpu", "float64", 1)
CASES = {
    "fast": ("fast", "dfg", {"dfg.critic_steps": 2}),
    "fast with an encoder": ("fast", "dfg", {"dfg.encoder": True, "dfg.critic_weight": 0.5, "dfg.reconstruction": 2}),
    "two critics": ("fast", "dfg", {"dfg.critics": "adv,diff"}),
    "paper": ("paper", "dfg", {"dfg.critic_steps": 3}),
    "paper's DRG": ("paper", "drg", {"drg.critic_steps": 2}),
    "authors": ("authors", "dfg", {"dfg.critic_steps": 2}),
    "authors' DRG": ("authors", "drg", {}),
    "branches": ("fast", "dfg", {"dfg.critic_steps": 2, "dfg.w.weight": 0.5, "dfg.m.distillation": 2}),
    "the paper's M-branch alone": ("paper", "dfg", {"dfg.branches": "m"}),
    "authors on AWA2": ("authors", "dfg", {"dfg.decoder.frozen": True, "dfg.decoder.normalize": True}),
}


def make_trainer(case, hardware):
    preset, stage, changes = CASES[case]
    torch.manual_seed(0)
    rows = torch.rand(50, 11), torch.rand(50, 6 * (stage == "dfg")), torch.randint(9, (50,)), torch.randn(9, 7)
    return toys.gan_trainer("zerodiff++" if "branch" in case else "zerodiff", changes, preset, stage, rows, hardware)


class PlainTrainer:
    """Algorithm 2 from the equations. It borrows only the networks' wiring and the random draws of a trainer."""

    def __init__(self, model):
        self.twin, self.settings, self.penalty = model, model.settings, model.settings.penalty
        model.requires_grad_(True)
        rates = {"decoder": 1e-4}
        betas = {"encoder": 0.9 if self.settings.layers == "authors" else 0.5}
        self.adam = {
            name: torch.optim.Adam(net.parameters(), rates.get(name, self.settings.lr), (betas.get(name, 0.5), 0.999))
            for name, net in model.named_children()
        }

    def step(self):
        settings, twin = self.settings, self.twin
        count = settings.critic_steps
        order = {"fresh": range(count + 1), "last": [*range(count), count - 1], "one": [0] * (count + 1)}
        rows = twin.batches.draw(max(order[settings.batches]) + 1)[list(order[settings.batches])]
        with torch.no_grad():
            drawn, _ = twin.draw(rows[:-1])
        penalty = sum(self.update_critics(*(f.chunk(count)[k] for f in drawn)) for k in range(count)) / count
        if settings.adaptive_penalty:
            self.penalty *= 1.1 if penalty > 1.05 else 1 / 1.1 if penalty < 1.001 else 1
        others = []  # the second fake row of each real one, which the energy score needs

        def keep(draw_again):
            others.extend([draw_again()] if settings.energy else [])
            return {}

        with mock.patch.object(twin, "energy_terms", lambda _, __, again: keep(again)):
            fields = twin.draw(rows[-1:])[0]
        self.update_generator(others, *fields)

    def judged(self, fields):
        """Each Wasserstein distance's name, weight and critic, its real and fake rows, conditions and steps."""
        extra = self.settings.extra_branches
        for name in [*self.twin.critics, *extra]:
            index = list(extra).index(name) + 1 if name in extra else 0
            x, x_t, fake, fake_t, a, r, x_next, t = (field.chunk(1 + len(extra))[index] for field in fields)
            each = self.twin.critics[{"w": "adv", "m": "diff"}.get(name, name)]
            pair = (x_t, fake_t) if name in ("diff", "m") else (x, fake)
            yield name, extra[name].weight if index else 1, each.critic, *pair, each.conditions(a, r, x_next, t), t

    def update_critics(self, *fields):
        judged, gaps, steps, penalty, distance = list(self.judged(fields)), {}, {}, 0, 0
        mixes = torch.rand(len(judged), self.settings.batch, 1)
        for (name, weight, critic, real, fake, conditions, t), mix in zip(judged, mixes, strict=True):
            scores, slope = plain_scores_and_slope(critic, real, fake, mix, *conditions)
            gaps[name], steps[name] = scores[0] - scores[1], t % 4
            penalty, distance = penalty + ((slope - 1) ** 2).mean(), distance + weight * gaps[name].mean()
        loss = self.settings.critic_weight * (self.penalty * penalty - distance) + self.distillation(gaps, steps)
        mutual = self.mutual({name: gaps[name] for name in self.twin.critics}, steps["adv"])
        self.descend(loss + mutual + self.decoded(fields[0], fields[4]), "critics", "decoder")
        return penalty.item()

    def distillation(self, gaps, steps):
        total, s = 0, 0.001 + 0.999 * torch.arange(5) / 4
        for name, branch in self.settings.extra_branches.items():
            kappa = 1 - (-0.1 * (s - s[0]) - (branch.beta_max - 0.1) / 2 * (s**2 - s[0] ** 2)).exp().sqrt()
            for other in {"w": {"adv", "diff"}, "m": {"diff", "w"}}[name] & set(gaps):
                gap = gaps[name] - gaps[other]
                gap = gap.mean() if self.settings.mutual.form == "batch" else gap
                total += branch.distillation * (kappa[steps[name] + 1] ** self.settings.mutual.gamma * gap.abs()).mean()
        return total

    def mutual(self, gaps, t):
        if not hasattr(self.settings, "mutual"):
            return 0
        mutual, total = self.settings.mutual, 0
        s = 0.001 + 0.999 * torch.arange(5) / 4
        signal = (-0.1 * (s - s[0]) - 9.95 * (s**2 - s[0] ** 2)).exp().sqrt()
        for (first, p), (second, q) in itertools.combinations(gaps.items(), 2):
            gamma = mutual.gamma if "diff" in (first, second) else 0
            if mutual.form == "batch":
                assert len(t.unique()) == 1
                total += (1 - signal[t[0] + 1]) ** gamma * (p.mean() - q.mean()).abs()
            elif mutual.form == "row":
                total += ((1 - signal[t + 1]) ** gamma * (p - q).abs()).mean()
            else:
                total += (signal[t] ** gamma * ((p - q.detach()) ** 2 + (q - p.detach()) ** 2)).mean()
        return mutual.weight * total

    def decoded(self, x, a):
        if not self.twin.decoder:
            return 0
        decoded = self.twin.decoder(x)
        error = (normalize(decoded) if self.settings.decoder.normalize else decoded) - a
        return self.settings.decoder.weight * ((error.abs() ** 3).sum(1) / error.norm(dim=1)).mean()

    def update_generator(self, others, *fields):
        x, _, fake, _, a, *_ = fields
        twin, loss = self.twin, self.decoded(fake, a)
        for _, weight, critic, _, judged, conditions, _ in self.judged(fields):
            loss -= self.settings.critic_weight * weight * plain_score(critic, judged, *conditions).mean()
        errors = binary_cross_entropy(fake, x, reduction="none") if twin.shape.bounded else (fake - x) ** 2
        loss += self.settings.reconstruction * errors.sum(1).mean()
        for other in others:
            energy = sum(
                sign * ((p - q) ** 2).sum(1).sqrt() for sign, p, q in ((1, fake, x), (1, other, x), (-1, fake, other))
            )
            loss += self.settings.energy * x.shape[1] ** 0.5 * energy.mean()
        if twin.encoder:
            mean, log_variance = twin.encoder(x, a).chunk(2, 1)
            posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
            loss += torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum(1).mean()
        frozen = twin.decoder and self.settings.decoder.frozen
        self.descend(loss, "generator", "encoder", *([] if frozen else ["decoder"]))

    def descend(self, loss, *names):
        self.twin.zero_grad()
        loss.backward()
        for name in set(names) & set(self.adam):
            self.adam[name].step()


@pytest.mark.parametrize("tile", [1 << 19, 40])
def test_the_critics_scores_penalty_and_gradients_equal_autograds(float64, monkeypatch, tile):
    monkeypatch.setattr(layers, "TILE", tile)
    torch.manual_seed(0)
    critic = Critic(9, 5, 13)
    torch.nn.init.normal_(critic.condition.bias)
    real, fake, mix, pull = torch.randn(6, 9), torch.randn(6, 9), torch.rand(6, 1), torch.randn(6)
    pulls = torch.randn(2, 6)
    conditions = torch.randn(6, 2), torch.randn(6, 3, requires_grad=True)
    wanted = critic.weight, critic.condition.weight, critic.condition.bias, critic.output, conditions[1]

    scores, slope = critic(real, fake, mix, *conditions)
    ((pulls * scores).sum() + 10 * (slope - 1).square().mean()).backward()
    tiled = [torch.cat([tile for _, tile in layer.gradients()]) for layer in (critic, critic.condition)]
    gradients = [*tiled, *(tensor.grad for tensor in wanted[2:])]
    fake.requires_grad_()
    score = critic.score(fake, *conditions)

    critic.requires_grad_(True)
    plain_scores, plain_slope = plain_scores_and_slope(critic, real, fake.detach(), mix, *conditions)
    plain = torch.autograd.grad((pulls * plain_scores).sum() + 10 * (plain_slope - 1).square().mean(), wanted)
    expected = plain_score(critic, fake, *conditions)
    of_fake = [torch.autograd.grad(each @ pull, fake) for each in (score, expected)]
    torch.testing.assert_close(
        [scores, slope, score, of_fake[0], *gradients],
        [plain_scores, plain_slope, expected, of_fake[1], *plain],
        atol=1e-12,
        rtol=1e-10,
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_whole_iterations_equal_plain_autograd_with_torchs_adam(float64, monkeypatch, case):
    monkeypatch.setattr(layers, "TILE", 200)
    tuned = make_trainer(case, DOUBLE).model
    start = {name: tensor.clone() for name, tensor in tuned.named_parameters()}
    for _ in range(4):
        tuned.step()

    monkeypatch.setattr(layers.Linear, "forward", lambda self, *parts: torch.cat(parts, 1) @ self.weight + self.bias)
    plain = PlainTrainer(make_trainer(case, DOUBLE).model)
    for _ in range(4):
        plain.step()

    learnt = dict(tuned.named_parameters())
    torch.testing.assert_close(learnt, dict(plain.twin.named_parameters()), atol=1e-9, rtol=0)
    assert tuned.penalty_weight.item() == pytest.approx(plain.penalty)
    assert all((learnt[name] - start[name]).abs().max() > 1e-6 for name in start if name.endswith("weight"))


def test_bfloat16_follows_float32_and_keeps_its_copies_fresh():
    trainers, losses = [], []
    for precision in ("float32", "bfloat16"):
        trainers.append(make_trainer("fast with an encoder", Hardware("cpu", precision, 1)))
        losses.append([trainers[-1].step() for _ in range(10)][-1])
    torch.testing.assert_close(*losses, atol=0.03, rtol=0.03)
    assert losses[0]["reconstruction"] != losses[1]["reconstruction"]
    weights = [module for module in trainers[1].model.modules() if isinstance(module, layers.Weight)]
    assert all(w.weight.dtype == torch.float32 and w.operand.equal(w.weight.bfloat16()) for w in weights)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_step_can_be_captured_as_a_graph(case):
    with fake_card() as rules:
        trainer = make_trainer(case, replace(CARD, precision="bfloat16"))
        trainer.step()  # as the warm-up on a real card
        rules.capturing = True
        assert all(tensor.device.type == CARD.device for tensor in [*trainer.step().values(), *trainer.tensors()])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", CASES)
def test_a_cuda_graph_equals_the_eager_step(case):
    card = Hardware("cuda", "float32", 1)
    eager, graphed = make_trainer(case, card), make_trainer(case, card)
    for step in (eager.step, stepper(graphed, "cuda")):
        with card.stream("test"):
            for _ in range(3):
                step()
    torch.testing.assert_close(eager.tensors(), graphed.tensors(), atol=1e-4, rtol=1e-4)


def test_the_benchmark_has_the_reference_networks():
    f, a, h = 24, 5, 16

    def linear(inputs, outputs):
        return (inputs + 1) * outputs

    makers = linear(f + a, h) + linear(h, 2 * a) + linear(f + 4 * a, h) + linear(h, f)
    critics = 2 * linear(f + a, h) + linear(2 * f + 3 * a, h) + 3 * h
    trainer = bench_trainer(f, a, h, 8, toys.CPU)
    assert sum(p.numel() for p in trainer.model.parameters()) == makers + critics + 3 * linear(f, a) + 2 * 4 * a
    terms = {"w_adv", "w_diff", "w_rep", "penalty", "mutual", "kl", "reconstruction", "adversarial"}
    assert set(trainer.step()) == terms
    assert {name: adam.count.item() for name, adam in trainer.model.adam.items()} == {
        "generator": 1,
        "encoder": 1,
        "critics": 5,
    }


def test_the_kept_generator_is_the_average_of_its_past_with_no_trace_of_its_start():
    trainer = make_trainer("fast", toys.CPU)
    trainer.average.decay = 0.5
    past = []
    for _ in range(2):
        trainer.step()
        past.append(trainer.model.generator.state_dict()["mlp.layers.0.weight"].clone())
    torch.testing.assert_close(trainer.snapshot()["generator.mlp.layers.0.weight"], (past[0] + 2 * past[1]) / 3)
