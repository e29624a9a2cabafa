"""ZeroDiff: the DRG's R generates r from the semantics, and the DFG's G generates v from both.

Equation numbers follow the paper named in docs/method.md. To make a variant, subclass `ZeroDiff` and `Settings`.
"""

from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zerodiff_core.methods.method import read_presets
from zerodiff_core.methods.zerodiff.gan import Batch, DiffusionGan
from zerodiff_core.methods.zerodiff.losses import mutual_loss
from zerodiff_core.methods.zerodiff.networks import decoder
from zerodiff_core.methods.zerodiff.settings import DfgSettings, ZeroDiffSettings
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.losses import decoder_loss
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Model

Settings = DfgSettings
PRESETS = read_presets(Path(__file__).with_name("presets.yaml"))
DECODER_LR = 1e-4


class Drg(DiffusionGan):
    stage = "drg"
    view = "r"


class ZeroDiff(DiffusionGan):
    """The DFG. To the DRG's training it adds D_rep, the mutual loss and a semantic decoder."""

    schema: ClassVar[type[ZeroDiffSettings]] = ZeroDiffSettings
    stage = "dfg"
    joins_views = False
    drg: ClassVar[type[DiffusionGan]] = Drg

    @classmethod
    def stages(cls, settings: ZeroDiffSettings) -> list[type[Model]]:
        return [{"drg": cls.drg, "dfg": cls}[name] for name in settings.generators]

    def build_decoder(self) -> nn.Module | None:
        return decoder(self.shape) if self.settings.decoder.weight else None

    def optimizer(self, child: str) -> Adam:
        if child == "decoder":
            return Adam(self.get_submodule(child), DECODER_LR, self.beta1, self.settings.weight_decay)
        return super().optimizer(child)

    def draw_steps(self, rows: Tensor) -> Tensor:
        """Eq. 16 on batch means needs one t for each batch."""
        if self.settings.mutual.form == "batch":
            return super().draw_steps(rows[:, :1]).expand_as(rows)
        return super().draw_steps(rows)

    def shown_r(self, r: Tensor) -> Tensor:
        if not self.settings.r_dropout:
            return r
        return r * (torch.rand(len(r), 1, device=r.device) >= self.settings.r_dropout)

    def critic_terms(self, branches: list[Batch], gaps: Tensors) -> Tensors:
        batch, mutual, terms = branches[0], self.settings.mutual, {}
        if mutual.weight and len(self.critics) > 1:
            own = {name: gaps[name] for name in self.critics}
            terms["mutual"] = mutual.weight * mutual_loss(own, batch.t, self.diffusion, mutual)
        if self.decoder:
            terms["real_decoder"] = self.decoder_term(batch.x, batch.a)
        return terms

    def generator_terms(self, batch: Batch) -> Tensors:
        terms = super().generator_terms(batch)
        if self.decoder:
            terms["decoder"] = self.decoder_term(batch.fake, batch.a)
        return terms

    def decoder_term(self, x: Tensor, a: Tensor) -> Tensor:
        assert self.decoder
        decoded, settings = self.decoder(x), self.settings.decoder
        return settings.weight * decoder_loss(normalize(decoded) if settings.normalize else decoded, a)

    def with_generator(self) -> list[str]:
        names = super().with_generator()
        return [*names, "decoder"] if self.decoder and not self.settings.decoder.frozen else names
