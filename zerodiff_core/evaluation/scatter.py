"""Whether generated rows spread as real ones do."""

import torch
from torch import Tensor

from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.fitted import Fitted
from zerodiff_core.stages.model import Scorer

ROWS = 1000


@torch.no_grad()
def relative_scatter(fit: Fit, fitted: Fitted) -> dict[str, float]:
    """The deviation within seen classes, of generated over real rows. Empty if there is none to compare."""
    view, labels = max(fitted.checkpoint.real), fit.task.labels
    real = _deviation(fitted.checkpoint.real[view], labels)
    if isinstance(fitted.model, Scorer) or not real:
        return {}
    classes = torch.arange(fit.task.seen, device=labels.device).repeat(max(2, ROWS // fit.task.seen))
    with fit.runtime.hardware.stream(fit.task.stream, "scatter"):
        generated = fitted.synthesize(classes, fit.settings)[view]
    return {"scatter": round(_deviation(generated, classes) / real, 4)}


def _deviation(x: Tensor, labels: Tensor) -> float:
    means = class_means(x, labels)
    return float((x - means[labels]).norm()) / max(1, len(x) - len(means)) ** 0.5
