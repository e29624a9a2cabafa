"""The settings of ZeroDiff. `presets.yaml` holds their values."""

from dataclasses import dataclass
from typing import Literal

from zerodiff_core.errors import InputError
from zerodiff_core.schema import setting
from zerodiff_core.stages.settings import (
    GenerativeSettings,
    HeadSettings,
    SpreadSettings,
    SynthesisSettings,
)


@dataclass(frozen=True)
class BranchSettings:
    beta_max: float = setting("End of the branch's noise schedule; ZeroDiff's own is 20", 0.2, 100)
    weight: float = setting("Weight of its Wasserstein distance (supplement Eq. 5, 6), for the critic and for G")
    distillation: float = setting("Weight of its distillation loss (supplement Eq. 7, 8)")


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(SpreadSettings):
    """A generator with its critics: the DRG, and all that the DFG shares with it."""

    critics: tuple[Literal["adv", "diff", "rep"], ...] = setting("D_adv, D_diff and, in the DFG only, D_rep")
    layers: Literal["slim", "authors"] = setting("Linear embeddings of t and r, or the authors' shapes and start")
    hidden: int = setting("Hidden units of the generator", 1)
    critic_hidden: int = setting("Hidden units of each critic", 1)
    latent: int = setting("Width of z and of the embeddings of t and r; 0 is the width of the semantics")
    diffusion_steps: int = setting("T", 1, 1000)
    denoises: Literal["next", "current"] = setting("The noised input in training: x_{t+1}, or x_t")
    batches: Literal["fresh", "last", "one"] = setting(
        "New rows for every update; the generator reuses the critics' last rows; or one batch an iteration"
    )
    critic_steps: int = setting("N_dis: critic updates in an iteration", 1)
    critic_weight: float = setting("Weight of the critics' terms")
    penalty: float = setting("λ: weight of the gradient penalties")
    adaptive_penalty: bool = setting("Raise λ while the penalties sum to over 1, and lower it otherwise")
    reconstruction: float = setting("Weight of the reconstruction loss")
    encoder: bool = setting("Take z from a VAE encoder in training, and add its KL term")

    @property
    def extra_branches(self) -> dict[str, BranchSettings]:
        """Only ZeroDiff++ has any."""
        return {}

    def unused(self) -> list[str]:
        return [] if self.critics else ["critic_hidden", "critic_steps", "critic_weight", "penalty", "adaptive_penalty"]


@dataclass(frozen=True)
class MutualSettings:
    weight: float = setting("λ_mu; 0 turns the mutual loss off")
    gamma: float = setting("γ: exponent of the noise-to-data weight")
    form: Literal["batch", "row", "authors"] = setting(
        "Eq. 16 on batch means with one t a batch; on each row; or squared on each row and weighted by the signal"
    )


@dataclass(frozen=True)
class DecoderSettings:
    weight: float = setting("Weight of the semantic decoder's loss; 0 builds no decoder")
    frozen: bool = setting("Leave the decoder alone in the generator's update")
    normalize: bool = setting("Give the decoder's output unit length")


@dataclass(frozen=True, kw_only=True)
class DfgSettings(GeneratorSettings):
    r_dropout: float = setting("Share of rows whose r is hidden from G, lest it learn to copy r", 0, 1)
    mutual: MutualSettings = setting("")
    decoder: DecoderSettings = setting("")

    def unused(self) -> list[str]:
        names = super().unused()
        if len(self.critics) < 2:
            names.append("mutual.weight")
        # γ weighs the pairs of critics that include D_diff, and the branches' distillation.
        has_pairs = self.mutual.weight and len(self.critics) > 1 and "diff" in self.critics
        if not (has_pairs or self.extra_branches):
            names.append("mutual.gamma")
        return names if self.decoder.weight else [*names, "decoder.frozen", "decoder.normalize"]


@dataclass(frozen=True)
class ChainSettings(SynthesisSettings):
    steps: int = setting("Steps of the reverse chain, at most T", 1)


@dataclass(frozen=True)
class ZeroDiffSettings(GenerativeSettings):
    generators: tuple[Literal["drg", "dfg"], ...] = setting("R, G or both. Without R there is no r")
    head: HeadSettings = setting("")
    drg: GeneratorSettings = setting("")
    dfg: DfgSettings = setting("")
    synthesis: ChainSettings = setting("")

    def __post_init__(self) -> None:
        faults = [] if self.generators else ["generators is empty: choose drg, dfg or both"]
        if "rep" in self.drg.critics:
            faults.append("drg.critics cannot hold rep: D_rep judges features against r")
        if self.generators == ("dfg",) and "rep" in self.dfg.critics:
            faults.append("D_rep needs r: add drg to generators, or take rep out of dfg.critics")
        for name in self.generators:
            generator: GeneratorSettings = getattr(self, name)
            if not (generator.critics or generator.reconstruction or generator.energy):
                faults.append(f"{name} has nothing to learn from: give it {name}.critics, .energy or .reconstruction")
        if faults:
            raise InputError(*faults)

    def unused(self) -> list[str]:
        return {("drg",): ["dfg"], ("dfg",): ["drg", "head", "dfg.r_dropout"]}.get(self.generators, [])  # type: ignore[arg-type]
