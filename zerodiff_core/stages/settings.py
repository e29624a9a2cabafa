"""The settings of the shared stages. They stand apart so that a spec can be checked without importing torch."""

from dataclasses import dataclass
from typing import Literal

from zerodiff_core.schema import setting

# Changing these retrains nothing, so a trial tries all their values.
CHEAP = ("synthesis.", "classifier.")


@dataclass(frozen=True)
class SpaceSettings:
    kind: Literal["whiten", "minmax"] = setting("Whitened directions between classes, or each column scaled to 0..1")
    shrinkage: float = setting("Pull of the within-class covariance towards its mean variance", 0.01, 1)
    components: int = setting("Most directions that `whiten` keeps", 1)


@dataclass(frozen=True)
class SemanticsSettings:
    kind: Literal["centred", "raw"] = setting("Centred and rescaled on the seen classes, or as stored")
    flatten: float = setting("How far `centred` evens out its principal directions: 0 not at all, 1 fully", 0, 1)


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
    n_syn: int = setting("N_syn: rows for each unseen class at ratio 1. It is scaled with the ratio", 1)
    steps: int = setting("Steps of the reverse chain, at most T", 1)


@dataclass(frozen=True)
class ClassifierSettings:
    kind: Literal["cosine", "softmax"] = setting("Cosine to class means, or the paper's linear softmax")
    r_weight: float = setting("Share of r in the cosine score", 0, 1)
    epochs: int = setting("Epochs of the softmax", 1)
    lr: float = setting("Adam's rate for the softmax")
