"""Each class as a direction in the feature space, which evidence turns.

A class's score gains the cosine to its turned direction, less that to its first. So a model with no evidence keeps its
own scores, whatever its method. As the unseen classes gather evidence, the cosine alone comes to decide.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from zerodiff_core.adaptation.evidence import Evidence
from zerodiff_core.data.dataset import Floats
from zerodiff_core.methods.baselines.closed_form import KernelSettings, predict_means
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.classifier import NEIGHBOURS
from zerodiff_core.stages.feature_space import apply_semantics, fit_semantics
from zerodiff_core.stages.settings import SemanticsSettings

HANDICAP = 0.9  # the share of the seen classes' penalty that a class pays once it has much evidence
CROWDING = 0.25  # as in the cosine classifier
FADE = 0.95  # the share of the model's own scores that goes, once all unseen classes have much evidence
USUAL_LENGTH, USUAL_PENALTY = 0.6, 0.3  # for a model that has no cosine of its own to go by


@dataclass(frozen=True)
class Prototypes:
    """Rows and directions have unit length, with their views side by side."""

    centres: Tensors  # of each view
    scales: dict[str, float]  # of each view. Their squares sum to 1
    start: Tensor  # [classes, width], before any evidence
    means: Tensor  # [trained classes, width], of their rows
    counts: Tensor  # of those rows
    penalty: float  # on the cosines of trained classes

    @classmethod
    def of(cls, model: Predictor, x: Floats | None = None, groups: Tensor | None = None) -> Prototypes | None:
        """A model with no training rows takes its centre from the first rows `x` that fall into several `groups`."""
        if not model.trained:
            return cls._untrained(model, x, groups)
        summary, classifier = model.summary, part(model.state, "classifier")
        means, counts = dict(sorted(part(summary, "means").items())), summary["counts"].float()
        centres = {view: classifier[f"{view}.centre"] for view in means if f"{view}.centre" in classifier}
        penalty = max(model.penalty, 0) if centres else USUAL_PENALTY
        if centres:  # a cosine classifier
            directions = {view: classifier[f"{view}.weight"].T for view in centres}
            scales = {view: float(each.norm(dim=1).mean()) ** 0.5 for view, each in directions.items()}
        else:
            view = max(means)
            centres, scales = {view: counts @ means[view] / counts.sum()}, {view: 1.0}
            directions = {view: _predicted(model.state["semantics"], means[view]) - centres[view]}
        variances = summary["factor"].square().sum(0) + summary["rest"].square()
        spreads = dict(zip(means, variances.split([each.shape[1] for each in means.values()]), strict=True))
        of_rows = []
        for view, centre in centres.items():
            offsets = means[view] - centre
            lengths = (offsets.square().sum(1, keepdim=True) + spreads[view].sum()).sqrt()
            of_rows.append(scales[view] * offsets / lengths.clamp_min(1e-12))
        start = torch.cat([scales[view] * normalize(each) for view, each in directions.items()], 1)
        return cls(centres, scales, start, torch.cat(of_rows, 1), counts, penalty)

    @classmethod
    def _untrained(cls, model: Predictor, x: Floats | None, groups: Tensor | None) -> Prototypes | None:
        centre = model.state.get("shift.v.centre")
        if centre is None:
            if x is None or groups is None or len(groups.unique()) < 2:
                return None
            weights = 1 / groups.bincount()[groups]
            centre = weights @ model.views(x)["v"] / weights.sum()
        vectors = model.state["joint.vectors"]
        start = pad(normalize(vectors - vectors.mean(0)), (len(centre) - vectors.shape[1], 0))
        return cls({"v": centre}, {"v": 1.0}, start, start[:0], torch.zeros(0), USUAL_PENALTY)

    @property
    def length(self) -> float:
        """Of a class's mean row: the tighter the classes, the nearer to 1."""
        return float(self.means.norm(dim=1).mean().clamp_min(0.05)) if len(self.means) else USUAL_LENGTH

    def unit_rows(self, model: Predictor, x: Floats) -> Tensor:
        views = model.views(x)
        return torch.cat([self.scales[view] * normalize(views[view] - each) for view, each in self.centres.items()], 1)

    def totals(self, model: Predictor, evidence: Evidence) -> Tensor:
        """Each class's description, training rows and evidence, in one weighted sum."""
        weights = 1 + pad(self.counts * model.trust["examples"], (0, len(self.start) - len(self.counts)))
        return weights[:, None] * self.length * self.start + evidence.sums

    def balance(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """From each class's evidence: the share that the model's own scores keep, and what each class pays.

        The penalty makes up for the seen classes' having rows. The others come to pay it as they gather theirs.
        """
        trained, learnt = len(self.counts), weights / (weights + 1)
        keep = 1 - FADE * learnt[trained:].mean().nan_to_num()
        paid = HANDICAP * learnt.square()
        paid[:trained] = 1 - keep  # their own scores hold the rest
        return keep, self.penalty * paid

    def shifted(self, model: Predictor, evidence: Evidence) -> Predictor:
        turned, (keep, paid) = normalize(self.totals(model, evidence)), self.balance(evidence.weights)
        shift = {"keep": keep, "bias": CROWDING * (self._crowding(self.start) - self._crowding(turned)) - paid}
        changes = (turned - keep * self.start).split([len(centre) for centre in self.centres.values()], dim=1)
        for (view, centre), change in zip(self.centres.items(), changes, strict=True):
            shift |= {f"{view}.centre": centre.clone(), f"{view}.weight": self.scales[view] * change.T}
        return replace(model, state=model.state | nest(shift=shift, evidence=vars(evidence)))

    def _crowding(self, directions: Tensor) -> Tensor:
        """The mean cosine to the rows of the nearest other classes."""
        cosines = (directions @ self.means.T).fill_diagonal_(-1) if len(self.means) > 1 else directions[:, :1] * 0
        return cosines.topk(max(1, min(NEIGHBOURS, len(self.means) - 1)), dim=1).values.mean(1)


def _predicted(semantics: Tensor, means: Tensor) -> Tensor:
    """For a method that has no prototypes: the real means, and the closed form's for the other classes."""
    a = apply_semantics(fit_semantics(semantics[: len(means)], SemanticsSettings("centred", 1, 0)), semantics).double()
    predicted = predict_means(torch.cdist(a, a[: len(means)]).square(), means, KernelSettings())
    return torch.cat([means, predicted[len(means) :]])
