"""The mutual loss. `gaps` holds each row's D(real) - D(fake), by critic."""

import itertools

from torch import Tensor

from zerodiff_core.methods.zerodiff.settings import MutualSettings
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.runtime.tensors import Tensors


def mutual_loss(gaps: Tensors, t: Tensor, diffusion: Diffusion, settings: MutualSettings) -> Tensor:
    """Eq. 16, for two or three critics."""
    weight = noise_weight(t, diffusion, settings)
    distances = {
        pair: disagreement(gaps[pair[0]] - gaps[pair[1]], settings) for pair in itertools.combinations(gaps, 2)
    }
    terms = [distance * weight if "diff" in pair else distance for pair, distance in distances.items()]
    return sum(terms[1:], terms[0]).mean()


def noise_weight(t: Tensor, diffusion: Diffusion, settings: MutualSettings) -> Tensor:
    return (diffusion.signal if settings.form == "authors" else diffusion.kappa)[t] ** settings.gamma


def disagreement(difference: Tensor, settings: MutualSettings) -> Tensor:
    if settings.form == "batch":
        difference = difference.mean()
    # The authors add two squares with one side detached in each, which has the gradient of this one.
    return difference.square() if settings.form == "authors" else difference.abs()
