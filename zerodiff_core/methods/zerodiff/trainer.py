"""One iteration of Algorithm 2, for the DRG and the DFG alike. The critics maximise Eq. 17 and G minimises it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zerodiff_core.methods.zerodiff.losses import distillation_loss, mutual_loss
from zerodiff_core.methods.zerodiff.networks import Discriminator, Generator, Shape, decoder, encoder
from zerodiff_core.methods.zerodiff.settings import DfgSettings
from zerodiff_core.nets.adam import Adam, Average
from zerodiff_core.nets.critic import adapt_penalty
from zerodiff_core.nets.layers import place
from zerodiff_core.nets.losses import decoder_loss, draw_latent, reconstruction_loss
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.batches import Batches

DECODER_LR = 1e-4
JUDGED_BY = {"w": "adv", "m": "diff"}  # the supplement's Eq. 5 and 6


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

    def chunks(self, count: int) -> list["Batch"]:
        return [self] if count == 1 else [Batch(*each) for each in zip(*(x.chunk(count) for x in self), strict=True)]


class GeneratorTrainer:
    graphed = True

    def __init__(self, shape: Shape, x: Tensor, r: Tensor, labels: Tensor, a: Tensor, hardware: Hardware) -> None:
        """`r` has no columns where it is no condition, and `a` has a row for each class."""
        self.x, self.r, self.labels, self.a, self.shape = x, r, labels, a, shape
        self.settings = settings = shape.settings
        self.dfg = dfg = settings if isinstance(settings, DfgSettings) else None
        self.mutual = dfg.mutual if dfg and dfg.mutual.weight and len(settings.critics) > 1 else None
        self.batches = Batches(labels, len(a), settings)
        self.diffusion = shape.diffusion(x.device)
        self.generator = Generator(shape)
        self.encoder = encoder(shape) if settings.encoder else None
        self.decoder = decoder(shape) if dfg and dfg.decoder.weight else None
        self.critics: dict[str, Discriminator] = {name: Discriminator(shape, name) for name in settings.critics}
        # Each Wasserstein distance's critic, and the branch whose rows it judges.
        self.judges = {name: (critic, 0) for name, critic in self.critics.items()} | {
            name: (self.critics[JUDGED_BY[name]], index) for index, name in enumerate(settings.extra_branches, start=1)
        }
        self.branches = 1 + len(settings.extra_branches)
        self.shares = x.new_tensor([1] * len(self.critics) + [each.weight for each in settings.extra_branches.values()])
        critics = nn.ModuleDict(self.critics)
        networks = {"generator": self.generator, "encoder": self.encoder, "decoder": self.decoder, "critics": critics}
        self.networks = nn.ModuleDict({name: network for name, network in networks.items() if network})
        place(self.networks, hardware)
        rates, betas = {"decoder": DECODER_LR}, {"encoder": 0.9 if shape.authors else 0.5}
        self.adam = {
            name: Adam(network, rates.get(name, settings.lr), betas.get(name, 0.5), settings.weight_decay)
            for name, network in self.networks.items()
        }
        self.penalty = x.new_tensor(settings.penalty)
        self.average = Average(self.generator, settings.ema)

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
                adapt_penalty(self.penalty, report["penalty"])
        return report | self.update_generator(*self.draw(rows[-1:]))

    def draw(self, rows: Tensor) -> tuple[Batch, Tensors]:
        """The batches of these [batches, batch] rows, each once a branch, joined. In G's update, also VAE terms."""
        settings, device = self.settings, rows.device
        one_t = self.dfg and self.dfg.mutual.form == "batch"
        t = torch.randint(self.diffusion.steps, (len(rows), 1) if one_t else rows.shape, device=device)
        t = t.expand_as(rows)[:, None] + self.diffusion.steps * torch.arange(self.branches, device=device)[:, None]
        t, rows = t.flatten(), rows[:, None].expand_as(t).flatten()
        x, r, a = self.x.index_select(0, rows), self.r.index_select(0, rows), self.a.index_select(0, self.labels[rows])
        x_t, x_next = self.diffusion.pair(x, t)
        terms = {}
        if self.encoder:
            z, terms["kl"] = draw_latent(self.encoder(x, a))
        else:
            z = torch.randn(len(x), self.shape.z, device=device)
        shown = r
        if self.dfg and self.dfg.r_dropout:
            shown = r * (torch.rand(len(r), 1, device=device) >= self.dfg.r_dropout)
        output = self.generator(z, a, shown, x_next if settings.denoises == "next" else x_t, t)
        if settings.reconstruction and torch.is_grad_enabled():
            terms["reconstruction"] = reconstruction_loss(output, x, self.shape.bounded)
        fake = self.generator.activate(output)
        return Batch(x, x_t, fake, self.diffusion.posterior(fake, x_next, t), a, r, x_next, t), terms

    def update_critics(self, batch: Batch) -> Tensors:
        branches = batch.chunks(self.branches)
        batch = branches[0]
        mixes = torch.rand(len(self.judges), len(batch.x), 1, device=batch.x.device)
        gaps, slopes = {}, {}
        for (name, (each, index)), mix in zip(self.judges.items(), mixes, strict=True):
            own = branches[index]
            real, fake = (own.x_t, own.fake_t) if each.noised else (own.x, own.fake)
            scores, slopes[name] = each.critic(real, fake, mix, *each.conditions(*own.side))
            gaps[name] = torch.sub(*scores)
        distances = torch.stack(list(gaps.values())).mean(1)
        report = {"penalty": (torch.stack(list(slopes.values())) - 1).square().mean(1).sum()}
        loss = self.settings.critic_weight * (self.penalty * report["penalty"] - distances @ self.shares)
        if self.mutual:
            report["mutual"] = mutual_loss({n: gaps[n] for n in self.critics}, batch.t, self.diffusion, self.mutual)
            loss = loss + self.mutual.weight * report["mutual"]
        for (name, branch), own in zip(self.settings.extra_branches.items(), branches[1:], strict=True):
            assert self.dfg
            report[f"distillation_{name}"] = term = distillation_loss(
                name, gaps, own.t, self.diffusion, self.dfg.mutual
            )
            loss = loss + branch.distillation * term
        if self.decoder:
            loss = loss + self.decoder_term(batch.x, batch.a)
        loss.backward()
        self.apply("critics", "decoder")
        return {f"w_{name}": w for name, w in zip(gaps, distances.detach(), strict=True)} | _detached(report)

    def update_generator(self, batch: Batch, terms: Tensors) -> Tensors:
        settings = self.settings
        branches = batch.chunks(self.branches)
        scores = []
        for each, index in self.judges.values():
            own = branches[index]
            with torch.no_grad():
                conditions = each.conditions(*own.side)
            scores.append(each.critic.score(own.fake_t if each.noised else own.fake, *conditions))
        if scores:
            terms["adversarial"] = -torch.stack(scores).mean(1) @ self.shares
        if self.decoder:
            terms["decoder"] = self.decoder_term(batch.fake, batch.a)
        weights = {"reconstruction": settings.reconstruction, "adversarial": settings.critic_weight}
        torch.stack([weights.get(name, 1) * term for name, term in terms.items()]).sum().backward()
        if self.decoder and self.dfg and self.dfg.decoder.frozen:
            self.adam["decoder"].clear()
            self.apply("generator", "encoder")
        else:
            self.apply("generator", "encoder", "decoder")
        self.average.update()
        return _detached(terms)

    def decoder_term(self, x: Tensor, a: Tensor) -> Tensor:
        assert self.decoder and self.dfg
        decoded, settings = self.decoder(x), self.dfg.decoder
        return settings.weight * decoder_loss(normalize(decoded) if settings.normalize else decoded, a)

    def apply(self, *networks: str) -> None:
        for name in networks:
            if name in self.adam:
                self.adam[name].step()

    def tensors(self) -> list[Tensor]:
        return [
            self.penalty,
            *self.average.tensors(),
            *(tensor for adam in self.adam.values() for tensor in adam.tensors()),
        ]

    def snapshot(self) -> Tensors:
        return self.average.snapshot()


def _detached(tensors: Tensors) -> Tensors:
    return {name: tensor.detach() for name, tensor in tensors.items()}
