"""The settings of the shared stages.

A group's `unused` names those of its settings that have no effect at its present values, so that no search tries them.
"""

from dataclasses import dataclass
from typing import Literal

from zerodiff_core.schema import setting

# Changing these retrains nothing, so a trial tries all their values.
CHEAP = ("synthesis.", "kernel.", "classifier.", "names.")
TUNING = "epochs", "batch", "optimizer", "lr", "temperature"


@dataclass(frozen=True)
class ExtractorSettings:
    """Stage 1. The defaults are the `fast` preset's. Data that comes as features reads only `views`."""

    views: Literal["both", "ce", "sc"] = setting(
        "F_ce's features as v and F_sc's as r, or those of one of them as v", default="both"
    )
    backbone: str = setting(
        "An image network: a name on the Hugging Face hub, or a folder", default="facebook/dinov2-small"
    )
    joint: str = setting(
        "A model of both images and text, for classes that have names. Choosing a `backbone` turns the default off",
        default="google/siglip-base-patch16-224",
    )
    sc_backbone: str = setting("Where F_sc starts, if not from `backbone`", default="")
    tune: Literal["auto", "last", "all", "none"] = setting(
        "Fine-tune nothing, the last blocks, or the whole network with augmentation. `auto` is `all` on a GPU and "
        "`last` otherwise. Choosing a setting of fine-tuning turns it on",
        default="none",
    )
    size: int = setting(
        "Side of an image in pixels; 0 is the backbone's own, or when tuning the data's own from 128 to 224",
        0,
        1024,
        default=0,
    )
    epochs: int = setting("Epochs of fine-tuning", 1, 1000, default=2)
    batch: int = setting("Images in a batch", 2, default=64)
    optimizer: Literal["adam", "sgd"] = setting(
        "Adam at a rate that rises and then falls to 0, or SGD with momentum at a constant one", default="adam"
    )
    lr: float = setting("The optimizer's rate", default=3e-4)
    temperature: float = setting("τ in Eq. A2, for F_sc", 0.001, default=0.1)

    def extractors(self) -> list[tuple[str, str]]:
        """The loss and the backbone of v's extractor, and of r's if there is one."""
        found = {"ce": self.backbone, "sc": self.sc_backbone or self.backbone}
        losses = list(found) if self.views == "both" else [self.views]
        if self.tune == "none" and found["ce"] == found["sc"]:  # the two would be the same
            losses = losses[:1]
        return [(loss, found[loss]) for loss in losses] if self.backbone else []

    def unused(self) -> list[str]:
        if self.tune == "none":
            return list(TUNING)
        return ["sc_backbone", "temperature"] if self.views == "ce" else []


@dataclass(frozen=True)
class NameSettings:
    weight: float = setting("Weight of the joint encoder's own score of each class's name and text", default=1)


@dataclass(frozen=True)
class SpaceSettings:
    kind: Literal["whiten", "minmax", "standard"] = setting(
        "Whitened directions between classes, each column scaled to 0..1, or each to a variance of 1"
    )
    power: float = setting("Features that are never negative are raised to this power first", 0.01, 1)
    shrinkage: float = setting("Pull of the within-class covariance towards its mean variance", 0.01, 1)
    components: int = setting("Most directions that `whiten` keeps", 1)

    def unused(self) -> list[str]:
        whitening = ["shrinkage", "components"]
        return {"whiten": [], "minmax": whitening, "standard": [*whitening, "power"]}[self.kind]


@dataclass(frozen=True)
class SemanticsSettings:
    kind: Literal["centred", "raw"] = setting("Centred and rescaled on the seen classes, or as stored")
    power: float = setting("`centred` first raises each value's size to this power", 0.01, 1)
    flatten: float = setting("How far `centred` evens out its principal directions: 0 not at all, 1 fully", 0, 1)

    def unused(self) -> list[str]:
        return ["power", "flatten"] if self.kind == "raw" else []


@dataclass(frozen=True)
class HeadSettings:
    width: int = setting("Width of r", 2)
    hidden: int = setting("Hidden units", 1)
    temperature: float = setting("τ in Eq. A2", 0.001)
    dropout: float = setting("Share of the input hidden from each of a row's two views", 0, 0.95)
    iterations: int = setting("Updates", 1)
    batch: int = setting("Rows in an update", 2)
    lr: float = setting("Adam's rate")


@dataclass(frozen=True)
class SynthesisSettings:
    n_syn: int = setting("N_syn: rows for each class. `softmax` and `zla` scale it with the ratio", 1)


@dataclass(frozen=True)
class ClassifierSettings:
    kind: Literal["cosine", "gaussian", "softmax", "zla"] = setting(
        "Cosine to class means, a Gaussian for each class, the paper's linear softmax, or cosine to prototypes learnt "
        "with logit adjustment"
    )
    r_weight: float = setting("Share of r, or of a baseline's embedding, in a cosine. 0 and 1 drop a view", 0, 1)
    smoothing: float = setting("Share of the model's own prototype of a seen class, against its real mean", 0, 1)
    crowding: float = setting("How much a cosine is lowered for a class that other classes' rows are close to", 0, 1)
    epochs: int = setting("Epochs of `softmax` and `zla`", 1)
    lr: float = setting("Adam's rate for `softmax` and `zla`")
    shortcut: float = setting("As a generator's `shortcut`, for the net of `zla`")
    seen_odds: float = setting("η of `zla`: the prior odds of the seen classes", 1e-6)
    borrowing: float = setting(
        "Share of an unseen class's Gaussian that comes from the seen classes described most like it",
        0,
        1,
        default=1,
    )

    def unused(self) -> list[str]:
        used = {
            "cosine": ["r_weight", "smoothing", "crowding"],
            "gaussian": ["borrowing"],
            "softmax": ["r_weight", "epochs", "lr"],
            "zla": ["r_weight", "smoothing", "crowding", "epochs", "lr", "shortcut", "seen_odds"],
        }[self.kind]
        return [name for name in vars(self) if name not in ("kind", *used)]


@dataclass(frozen=True, kw_only=True)
class SolverSettings:
    """What every model has, also one that takes no gradient step."""

    semantics: SemanticsSettings = setting("")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(SolverSettings):
    """What every model that takes gradient steps has."""

    shortcut: float = setting("Gain of a linear path from the semantics to the output; 0 builds none")
    length: int = setting("Length of training", 1)
    unit: Literal["iterations", "epochs"] = setting("Unit of `length`")
    batch: int = setting("Rows in a batch", 1)
    lr: float = setting("Adam's rate")
    ema: float = setting("Decay of the average of the generator's weights that is kept; 0 keeps the last", 0, 0.9999)
    weight_decay: float = setting("Adam's L2 penalty")
    balanced: bool = setting("Draw each class equally often, and not each row")


@dataclass(frozen=True, kw_only=True)
class SpreadSettings(ModelSettings):
    """What the built-in generators have."""

    energy: float = setting("Weight of the energy score, which teaches the rows' spread; 0 adds no noise", default=0)


@dataclass(frozen=True)
class SharedSettings:
    """What every method has."""

    extractor: ExtractorSettings = setting("")
    names: NameSettings = setting("")
    space: SpaceSettings = setting("")


@dataclass(frozen=True)
class TrainedSettings(SharedSettings):
    checkpoints: int = setting("Points of the last network's training that validation chooses among", 1)
    stop_early: bool = setting(
        "Each checkpoint has twice the training of the one before, and the first that gains nothing in validation "
        "ends it. Otherwise they are evenly spaced, and all are trained",
        default=False,
        kw_only=True,
    )


@dataclass(frozen=True)
class GenerativeSettings(TrainedSettings):
    classifier: ClassifierSettings = setting("")
    synthesis: SynthesisSettings = setting("")
