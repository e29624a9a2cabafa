"""What the DRG and the DFG share: a generator of denoising steps, its critics, and one iteration of Algorithm 2.

The critics maximise Eq. 17, and the generator minimises it. x stands for r in the DRG, and for v in the DFG.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zerodiff_core.methods.zerodiff.networks import Discriminator, Generator, Shape, encoder
from zerodiff_core.methods.zerodiff.settings import GeneratorSettings
from zerodiff_core.methods.zerodiff.synthesis import Synthesis
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.critic import adapt_penalty
from zerodiff_core.nets.layers import noise
from zerodiff_core.nets.losses import draw_latent, reconstruction_loss
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Model, Problem, Sampler, Stream


class Batch(NamedTuple):
    """Real rows, their noised pairs, and the generator's answers."""

    x: Tensor
    x_t: Tensor
    fake: Tensor
    fake_t: Tensor
    a: Tensor
    r: Tensor
    x_next: Tensor
    t: Tensor

    @property
    def side(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.a, self.r, self.x_next, self.t

    def chunks(self, count: int) -> list[Batch]:
        return [self] if count == 1 else [Batch(*each) for each in zip(*(x.chunk(count) for x in self), strict=True)]


class Distance(NamedTuple):
    """A Wasserstein distance between real and fake rows."""

    critic: str
    branch: int = 0  # whose rows it is taken on. Only ZeroDiff++ has more than one
    weight: float = 1


class DiffusionGan(Model):
    kept = ("generator",)
    graphed = True

    def __init__(self, problem: Problem, settings: GeneratorSettings) -> None:
        super().__init__(problem, settings)
        self.r = problem.x[:, :0] if problem.r is None else problem.r
        self.shape = Shape(settings, self.width, self.a_width, self.r.shape[1], problem.bounded)
        self.diffusion = self.shape.diffusion(problem.x.device)
        self.branches = 1 + len(settings.extra_branches)
        self.generator = self.build_generator()
        self.encoder = encoder(self.shape) if settings.encoder else None
        self.decoder = self.build_decoder()
        self.critics = nn.ModuleDict({name: self.build_critic(name) for name in settings.critics})
        self.distances = self.list_distances()
        self.distance_weights = problem.x.new_tensor([each.weight for each in self.distances.values()])
        self.penalty_weight = nn.Buffer(problem.x.new_tensor(settings.penalty), persistent=False)

    # What a variant may override.

    def build_generator(self) -> nn.Module:
        """It is called with z, a, r, x_{t+1} and t, and predicts x_0, as logits where x is bounded."""
        return Generator(self.shape, self.noise_scale())

    def build_critic(self, name: str) -> Discriminator:
        return Discriminator(self.shape, name)

    def build_decoder(self) -> nn.Module | None:
        return None

    def generator_terms(self, batch: Batch) -> Tensors:
        """Terms that the generator minimises, each with its weight applied, beside its reconstruction and KL terms."""
        if not self.critics:
            return {}
        branches, scores = batch.chunks(self.branches), []
        for distance in self.distances.values():
            critic, rows = self.critic(distance.critic), branches[distance.branch]
            with torch.no_grad():
                conditions = critic.conditions(*rows.side)
            scores.append(critic.critic.score(rows.fake_t if critic.noised else rows.fake, *conditions))
        return {"adversarial": self.settings.critic_weight * (-torch.stack(scores).mean(1) @ self.distance_weights)}

    def critic_terms(self, branches: list[Batch], gaps: Tensors) -> Tensors:
        """Further terms that the critics minimise. `gaps` has each row's D(real) - D(fake), for each distance."""
        return {}

    def reconstruction_term(self, output: Tensor, x: Tensor) -> Tensor:
        return self.settings.reconstruction * reconstruction_loss(output, x, self.problem.bounded)

    def list_distances(self) -> dict[str, Distance]:
        return {name: Distance(name) for name in self.critics}

    def with_generator(self) -> list[str]:
        """The children that learn in the generator's update."""
        return ["generator", "encoder"] if self.encoder else ["generator"]

    def draw_steps(self, rows: Tensor) -> Tensor:
        return torch.randint(self.diffusion.steps, rows.shape, device=rows.device)

    def shown_r(self, r: Tensor) -> Tensor:
        """What the generator sees of r in training."""
        return r

    def optimizer(self, child: str) -> Adam:
        beta1 = 0.9 if child == "encoder" and self.shape.authors else self.beta1
        return Adam(self.get_submodule(child), self.settings.lr, beta1, self.settings.weight_decay)

    # The iteration.

    def step(self) -> Tensors:
        settings = self.settings
        count = settings.critic_steps if self.critics else 0
        distinct = {"fresh": count + 1, "last": max(count, 1), "one": 1}[settings.batches]
        rows = self.batches.draw(distinct)
        rows = torch.cat([rows, rows[-1:].expand(count + 1 - distinct, -1)])
        report: Tensors = {}
        if count:
            with torch.no_grad():  # G is fixed while the critics learn, so all their batches take one pass
                together, _ = self.draw(rows[:-1])
            reports = [self.update_critics(batch) for batch in together.chunks(count)]
            report = {name: torch.stack([each[name] for each in reports]).mean() for name in reports[0]}
            if settings.adaptive_penalty:
                adapt_penalty(self.penalty_weight, report["penalty"])
        batch, terms = self.draw(rows[-1:])
        terms |= self.generator_terms(batch)
        self.descend(torch.stack(list(terms.values())).sum(), *self.with_generator())
        return report | terms

    def draw(self, rows: Tensor) -> tuple[Batch, Tensors]:
        """The batches of these [batches, batch] rows, each once a branch, joined. In G's update, also VAE terms."""
        problem, settings, device = self.problem, self.settings, rows.device
        first_steps = self.diffusion.steps * torch.arange(self.branches, device=device)
        t = self.draw_steps(rows)[:, None] + first_steps[:, None]  # [batches, branches, batch]
        t, rows = t.flatten(), rows[:, None].expand_as(t).flatten()
        x, r = problem.x.index_select(0, rows), self.r.index_select(0, rows)
        a = problem.a.index_select(0, problem.labels[rows])
        x_t, x_next = self.diffusion.pair(x, t)
        given = a, self.shown_r(r), x_next if settings.denoises == "next" else x_t, t
        encoded, terms = self.encoder(x, a) if self.encoder else x, {}

        def generate() -> Tensor:
            if self.encoder:
                z, terms["kl"] = draw_latent(encoded)
            else:
                z = noise(len(x), self.shape.z, device)
            return self.generator(z, *given)

        output = generate()
        if settings.reconstruction and torch.is_grad_enabled():
            terms["reconstruction"] = self.reconstruction_term(output, x)
        fake = self.activate(output)
        terms |= self.energy_terms(fake, x, lambda: self.activate(generate()))
        return Batch(x, x_t, fake, self.diffusion.posterior(fake, x_next, t), a, r, x_next, t), terms

    def update_critics(self, batch: Batch) -> Tensors:
        branches = batch.chunks(self.branches)
        mixes = torch.rand(len(self.distances), len(branches[0].x), 1, device=batch.x.device)
        gaps, slopes = {}, []
        for (name, distance), mix in zip(self.distances.items(), mixes, strict=True):
            critic, rows = self.critic(distance.critic), branches[distance.branch]
            real, fake = (rows.x_t, rows.fake_t) if critic.noised else (rows.x, rows.fake)
            scores, slope = critic.critic(real, fake, mix, *critic.conditions(*rows.side))
            gaps[name] = torch.sub(*scores)
            slopes.append(slope)
        distances = torch.stack(list(gaps.values())).mean(1)
        gradient_penalty = (torch.stack(slopes) - 1).square().mean(1).sum()
        loss = self.settings.critic_weight * (
            self.penalty_weight * gradient_penalty - distances @ self.distance_weights
        )
        terms = self.critic_terms(branches, gaps)
        self.descend(sum(terms.values(), loss), "critics", *(["decoder"] if self.decoder else []))
        report = {f"w_{name}": w for name, w in zip(gaps, distances, strict=True)} | {"penalty": gradient_penalty}
        return {name: value.detach() for name, value in (report | terms).items()}

    def critic(self, name: str) -> Discriminator:
        return self.critics[name]  # type: ignore[return-value]

    # Synthesis.

    def sampler(self, earlier: Sequence[Model], stream: Stream) -> Sampler:
        return Synthesis([*earlier, self])

    def chain(self, a: Tensor, r: Tensor, steps: int, branch: Tensor | int = 0) -> list[Tensor]:
        """The states of a reverse chain for each row of `a`. z and r stay the same along it."""
        paired = self.settings.energy > 0
        z, start = (noise(len(a), width, a.device, paired) for width in (self.shape.z, self.width))
        return self.diffusion.chain(lambda x, t: self.activate(self.generator(z, a, r, x, t)), start, steps, branch)
