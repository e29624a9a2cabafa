"""The final classifiers, on one or both of the views v and r.

All give scores in a unit that does not grow with the number of rows or classes, so that a penalty chosen on the
folds carries to the full fit: a cosine, twenty nats, or two nats a column.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.layers import Generating, Linear, place
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.gaussian_classifier import fit_gaussian_classifier, gaussian_scores
from zerodiff_core.stages.settings import ClassifierSettings
from zerodiff_core.stages.synthesis import TrainingSet

NATS = 20
MIN_BATCH = 32
NEIGHBOURS = 3  # how crowded a class is depends on this many classes' worth of rows
CROWD_ROWS = 2048  # at most, which bounds that cost
ZLA_TEMPERATURE, ZLA_BATCH, ZLA_HIDDEN = 0.04, 512, 256


def fit_classifier(training: TrainingSet, settings: ClassifierSettings) -> Tensors:
    """A `bias`, and a `VIEW.weight` or `VIEW.gaussians` for each view read. A `VIEW.centre` asks for unit length."""
    shares = {"v": 1 - settings.r_weight, "r": settings.r_weight}
    shares = (
        {view: share for view, share in shares.items() if share}
        if len(training.real) > 1
        else dict.fromkeys(training.real, 1)
    )
    if settings.kind == "softmax":
        return _fit_softmax(training, list(shares), settings)
    classifier: Tensors = {"bias": training.a.new_zeros(len(training.a))}
    if settings.kind == "gaussian":
        view = max(training.real)  # v, if there is one
        return classifier | nest(**{f"{view}.gaussians": fit_gaussian_classifier(training, view, settings.borrowing)})
    for view, share in shares.items():
        centre, real = training.real_means[view]
        key = view, replace(settings, r_weight=0, smoothing=0, crowding=0)
        if settings.kind == "zla" and key not in training.adjusted:
            training.adjusted[key] = _adjusted(training, view, settings)
        prototypes = training.adjusted[key] if settings.kind == "zla" else training.synthetic_means[view]
        # A mean of few rows is noisy, and the model's own idea of a seen class draws on its neighbours.
        prototypes = torch.cat([real.lerp(prototypes[: len(real)], settings.smoothing), prototypes[len(real) :]])
        classifier |= {f"{view}.centre": centre, f"{view}.weight": share * normalize(prototypes - centre).T}
    if settings.crowding:
        classifier["bias"] = -settings.crowding * _crowding(classifier, training)
    return classifier


def classify(classifier: Tensors, views: Tensors) -> Tensor:
    """[rows, classes], with the seen classes first."""
    scores = classifier["bias"]
    for view, x in sorted(views.items()):
        if (weight := classifier.get(f"{view}.weight")) is not None:
            centre = classifier.get(f"{view}.centre")
            scores = torch.addmm(scores, x if centre is None else normalize(x - centre), weight)
        elif gaussians := part(classifier, f"{view}.gaussians"):
            scores = scores + gaussian_scores(gaussians, x)
    return scores


def with_names(classifier: Tensors, state: Tensors, weight: float) -> Tensors:
    """With the joint encoder's own score added, if the state has the classes' vectors."""
    return classifier | {"joint.weight": weight * state["joint.vectors"].T} if "joint.vectors" in state else classifier


def _crowding(classifier: Tensors, training: TrainingSet) -> Tensor:
    """Each class's mean score on the real rows of other classes that it scores highest. Such hubs take wrong rows."""
    every = -(-len(training.task.labels) // CROWD_ROWS)
    scores = classify(classifier, {view: x[::every] for view, x in training.real.items()})
    scores.scatter_(1, training.task.labels[::every, None], -1)
    count = max(1, min(NEIGHBOURS * len(scores) // training.task.seen, len(scores) // 4))
    crowding = scores.T.contiguous().topk(count, dim=1, sorted=False).values.mean(1)
    return crowding - crowding.mean()


def _fit_softmax(training: TrainingSet, views: list[str], settings: ClassifierSettings) -> Tensors:
    rows, y = training.training_rows
    with training.stream("classifier"):
        layer = Linear(sum(rows[view].shape[1] for view in views), len(training.a), std=0.02)
        place(layer, training.hardware)
        adam = Adam(layer, settings.lr)
        # Every ratio gets about as many updates: by smaller batches, and at the smallest batch by more epochs.
        size = max(training.scaled_n_syn, MIN_BATCH)
        repeats = max(1, int(size / (max(training.n_syn, MIN_BATCH) * training.task.ratio)))
        for _ in range(settings.epochs * repeats):
            for batch in torch.randperm(len(y), device=y.device).split(size):
                cross_entropy(layer(*(rows[view][batch] for view in views)), y[batch]).backward()
                adam.step()
    weights = zip(views, (layer.weight / NATS).split([rows[view].shape[1] for view in views]), strict=True)
    return {f"{view}.weight": weight for view, weight in weights} | {"bias": layer.bias.detach() / NATS}


def log_priors(labels: Tensor, unseen: int, seen_odds: float) -> Tensor:
    """ZLA's adjustment: seen classes share η / (1 + η) by their rows, and unseen ones share the rest evenly."""
    of_seen = seen_odds * labels.bincount() / len(labels)
    return (torch.cat([of_seen, of_seen.new_full((unseen,), 1 / unseen)]) / (1 + seen_odds)).log()


def _adjusted(training: TrainingSet, view: str, settings: ClassifierSettings) -> Tensor:
    """ZLA's prototypes, from a net on the semantics. They get the mean length of the real ones."""
    (rows, y), (centre, real), a = training.training_rows, training.real_means[view], training.a
    x = normalize(rows[view] - centre)
    priors = log_priors(training.task.labels, len(a) - len(real), settings.seen_odds)
    with training.stream("classifier", view):
        net = Generating(a.shape[1], ZLA_HIDDEN, x.shape[1], a.shape[1], settings.shortcut)
        place(net, training.hardware)
        adam = Adam(net, settings.lr, weight_decay=1e-4)
        for _ in range(settings.epochs):
            for batch in torch.randperm(len(x), device=x.device).split(min(ZLA_BATCH, -(-len(x) // 10))):
                cross_entropy(x[batch] @ normalize(net(a[:, :0], a)).T / ZLA_TEMPERATURE + priors, y[batch]).backward()
                adam.step()
    return centre + (real - centre).norm(dim=1).mean() * normalize(net(a[:, :0], a)).detach()
