"""ZeroDiff's own loss term."""

import itertools

from torch import Tensor

from zerodiff_core.methods.zerodiff.settings import MutualSettings
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.tensors import Tensors


def mutual_loss(gaps: Tensors, t: Tensor, diffusion: Diffusion, settings: MutualSettings) -> Tensor:
    """Eq. 16, from each row's D(real) - D(fake) under two or three critics."""
    weight = (diffusion.signal if settings.form == "authors" else diffusion.kappa)[t] ** settings.gamma
    terms = []
    for pair in itertools.combinations(gaps, 2):
        difference = gaps[pair[0]] - gaps[pair[1]]
        if settings.form == "batch":
            difference = difference.mean()
        # The authors add two squares with one side detached in each, which has the gradient of this one.
        distance = difference.square() if settings.form == "authors" else difference.abs()
        terms.append(distance * weight if "diff" in pair else distance)
    return sum(terms[1:], terms[0]).mean()
