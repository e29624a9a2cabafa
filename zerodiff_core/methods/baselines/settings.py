"""The baselines' own settings. They stand apart so that a spec can be checked without importing torch."""

from dataclasses import dataclass

from zerodiff_core.schema import setting
from zerodiff_core.stages.settings import ModelSettings, SemanticsSettings, SharedSettings


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(ModelSettings):
    hidden: int = setting("Hidden units", 1)
    latent: int = setting("Width of z; 0 is the width of the semantics")


@dataclass(frozen=True, kw_only=True)
class WganSettings(GeneratorSettings):
    critic_hidden: int = setting("Hidden units of the critic", 1)
    critic_steps: int = setting("Critic updates in an iteration", 1)
    critic_weight: float = setting("Weight of the critic's terms")
    penalty: float = setting("Weight of the gradient penalty")
    adaptive_penalty: bool = setting("Raise that weight while the penalty is over 1, and lower it otherwise")


@dataclass(frozen=True, kw_only=True)
class ClswganSettings(WganSettings):
    class_weight: float = setting("Weight of the frozen softmax's loss on synthetic rows")


@dataclass(frozen=True, kw_only=True)
class VaeganSettings(WganSettings):
    kl_weight: float = setting("Weight of the KL term")


@dataclass(frozen=True, kw_only=True)
class TfvaeganSettings(VaeganSettings):
    decoder_weight: float = setting("Weight of the semantic decoder's loss")
    feedback: float = setting("Strength of the feedback")


@dataclass(frozen=True, kw_only=True)
class CeganSettings(WganSettings):
    embedding: int = setting("Width of the embedding h", 4)
    comparator_hidden: int = setting("Hidden units of the comparator", 1)
    temperature: float = setting("Of both contrastive losses", 0.001)
    contrastive_weight: float = setting("Weight of the contrastive losses on synthetic rows")


@dataclass(frozen=True, kw_only=True)
class SdvaeSettings(GeneratorSettings):
    embedding: int = setting("Width of h_s, and of h_n", 1)
    relation_hidden: int = setting("Hidden units of the relation net", 1)
    relation_weight: float = setting("Weight of the relation loss")
    correlation_weight: float = setting("Weight of the total correlation of h_s and h_n")
    kl_weight: float = setting("Weight of the KL term")
    warm_up: int = setting("Length, in `unit`, over which the last two weights rise from 0", 1)
    dropout: float = setting("Of h in training", 0, 0.95)


@dataclass(frozen=True, kw_only=True)
class DfcaflowSettings(ModelSettings):
    hidden: int = setting("Hidden units", 1)
    blocks: int = setting("Coupling blocks", 1)
    condition: int = setting("Width of the condition c(a)", 1)
    noise: float = setting("Standard deviation of the noise on training rows")
    class_weight: float = setting("Weight of the loss that tells conditions apart")
    prototype_weight: float = setting("Weight of the distance from each class's mean to the flow's centre")


@dataclass(frozen=True, kw_only=True)
class DdganSettings(GeneratorSettings):
    critic_hidden: int = setting("Hidden units of the critic", 1)
    diffusion_steps: int = setting("T", 1, 1000)
    sampling_steps: int = setting("Steps of the reverse chain, at most T", 1, compare=False)  # retrains nothing
    penalty: float = setting("Weight of the gradient penalty")


@dataclass(frozen=True, kw_only=True)
class ClassNormSettings(ModelSettings):
    hidden: int = setting("Hidden units", 1)
    scale: float = setting("Factor from cosines to logits")


@dataclass(frozen=True)
class KernelSettings:
    width: float = setting("Sharpness of the Gaussian kernel, over the mean squared distance", 1e-6)
    ridge: float = setting("Added to the kernel's diagonal", 1e-6)


@dataclass(frozen=True)
class ClosedFormSettings(SharedSettings):
    semantics: SemanticsSettings = setting("")
    kernel: KernelSettings = setting("")
