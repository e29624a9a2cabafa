"""The final classifiers, on one or both of the views v and r.

All give scores in a unit that does not grow with the number of rows or classes, so that a penalty chosen on the
folds carries to the full fit: a cosine, or twenty nats.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from zerodiff_core.hardware import Hardware
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.layers import Generating, Linear, place
from zerodiff_core.stages.settings import ClassifierSettings
from zerodiff_core.stages.space import class_means
from zerodiff_core.tensors import Tensors

NATS = 20
MIN_BATCH = 32
NEIGHBOURS = 3  # how crowded a class is depends on this many classes' worth of rows
CROWD_ROWS = 2048  # at most, which bounds that cost
ZLA_TEMPERATURE, ZLA_BATCH, ZLA_HIDDEN = 0.04, 512, 256


@dataclass
class Evidence:
    """What a classifier learns from. Settings that differ in cheap ones share it."""

    real: Tensors  # each view as [rows, width], of the seen classes
    labels: Tensor
    synthetic: Tensors  # each view as [classes, N_syn, width], the seen classes first
    a: Tensor  # of all classes
    adjusted: dict[object, Tensor] = field(default_factory=dict)  # ZLA's prototypes, by what they depend on

    @cached_property
    def seen(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def means(self) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
        """Of each view: of all real rows, of each class's real rows, and of each class's synthetic rows."""
        return {
            view: (x.mean(0), class_means(x, self.labels), self.synthetic[view].mean(1))
            for view, x in self.real.items()
        }

    def training_rows(self, views: list[str]) -> tuple[Tensor, Tensor]:
        """Real rows of the seen classes, and synthetic rows of the others."""
        fake = torch.cat([self.synthetic[view][self.seen :] for view in views], dim=-1)
        unseen = torch.arange(self.seen, len(self.a), device=fake.device).repeat_interleave(fake.shape[1])
        real = torch.cat([self.real[view] for view in views], dim=1)
        return torch.cat([real, fake.flatten(0, 1)]), torch.cat([self.labels, unseen])


def fit_classifier(evidence: Evidence, settings: ClassifierSettings, hardware: Hardware) -> Tensors:
    """A `VIEW.weight` for each view that it reads, and a `bias`. With a `VIEW.centre`, rows get unit length first."""
    shares = {"v": 1 - settings.r_weight, "r": settings.r_weight}
    shares = (
        {view: share for view, share in shares.items() if share}
        if len(evidence.real) > 1
        else dict.fromkeys(evidence.real, 1)
    )
    if settings.kind == "softmax":
        return _fit_softmax(evidence, list(shares), settings, hardware)
    classifier: Tensors = {"bias": evidence.a.new_zeros(len(evidence.a))}
    for view, share in shares.items():
        centre, real, prototypes = evidence.means[view]
        if settings.kind == "zla":
            if (key := (view, replace(settings, r_weight=0, smoothing=0, crowding=0))) not in evidence.adjusted:
                with hardware.stream("zla", view):
                    evidence.adjusted[key] = _adjusted(evidence, view, settings, hardware)
            prototypes = centre + real.sub(centre).norm(dim=1).mean() * evidence.adjusted[key]
        # A mean of few rows is noisy, and the model's own idea of a seen class draws on its neighbours.
        prototypes = torch.cat([real.lerp(prototypes[: len(real)], settings.smoothing), prototypes[len(real) :]])
        classifier |= {f"{view}.centre": centre, f"{view}.weight": share * normalize(prototypes - centre).T}
    if settings.crowding:
        classifier["bias"] = -settings.crowding * _crowding(classifier, evidence)
    return classifier


def classify(classifier: Tensors, views: Tensors) -> Tensor:
    """[rows, classes], with the seen classes first."""
    scores = classifier["bias"]
    for view, x in sorted(views.items()):
        if (weight := classifier.get(f"{view}.weight")) is not None:
            centre = classifier.get(f"{view}.centre")
            scores = torch.addmm(scores, x if centre is None else normalize(x - centre), weight)
    return scores


def _crowding(classifier: Tensors, evidence: Evidence) -> Tensor:
    """Each class's mean score on the real rows of other classes that it scores highest. Such hubs take wrong rows."""
    every = -(-len(evidence.labels) // CROWD_ROWS)
    scores = classify(classifier, {view: x[::every] for view, x in evidence.real.items()})
    scores.scatter_(1, evidence.labels[::every, None], -1)
    count = max(1, min(NEIGHBOURS * len(scores) // evidence.seen, len(scores) // 4))
    crowding = scores.T.contiguous().topk(count, dim=1, sorted=False).values.mean(1)
    return crowding - crowding.mean()


def _fit_softmax(evidence: Evidence, views: list[str], settings: ClassifierSettings, hardware: Hardware) -> Tensors:
    x, y = evidence.training_rows(views)
    layer = Linear(x.shape[1], len(evidence.a), std=0.02)
    place(layer, hardware)
    adam, n_syn = Adam(layer, settings.lr), evidence.synthetic[views[0]].shape[1]
    for _ in range(settings.epochs):
        for rows in torch.randperm(len(x), device=x.device).split(max(n_syn, MIN_BATCH)):
            cross_entropy(layer(x[rows]), y[rows]).backward()
            adam.step()
    weights = (layer.weight / NATS).split([evidence.real[view].shape[1] for view in views])
    return {f"{view}.weight": weight for view, weight in zip(views, weights, strict=True)} | {
        "bias": layer.bias.detach() / NATS
    }


def log_priors(labels: Tensor, unseen: int, seen_odds: float) -> Tensor:
    """ZLA's adjustment: seen classes share η / (1 + η) by their rows, and unseen ones share the rest evenly."""
    of_seen = seen_odds * labels.bincount() / len(labels)
    return (torch.cat([of_seen, of_seen.new_full((unseen,), 1 / unseen)]) / (1 + seen_odds)).log()


def _adjusted(evidence: Evidence, view: str, settings: ClassifierSettings, hardware: Hardware) -> Tensor:
    """ZLA's unit prototypes, from a net on the semantics."""
    x, y = evidence.training_rows([view])
    x, a = normalize(x - evidence.means[view][0]), evidence.a
    priors = log_priors(evidence.labels, len(a) - evidence.seen, settings.seen_odds)
    net = Generating(a.shape[1], ZLA_HIDDEN, x.shape[1], a.shape[1], settings.shortcut)
    place(net, hardware)
    adam = Adam(net, settings.lr, weight_decay=1e-4)
    for _ in range(settings.epochs):
        for rows in torch.randperm(len(x), device=x.device).split(min(ZLA_BATCH, -(-len(x) // 10))):
            cross_entropy(x[rows] @ normalize(net(a[:, :0], a)).T / ZLA_TEMPERATURE + priors, y[rows]).backward()
            adam.step()
    return normalize(net(a[:, :0], a)).detach()
