"""The final classifiers, on one or both of the views v and r.

Both give scores in a unit that does not grow with the number of rows or classes, so that a penalty chosen on the
folds carries to the full fit: a cosine, or twenty nats.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from zerodiff_core.hardware import Hardware
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.layers import Linear, place
from zerodiff_core.stages.settings import ClassifierSettings
from zerodiff_core.stages.space import class_means
from zerodiff_core.tensors import Tensors

NATS = 20
MIN_BATCH = 32


def fit_classifier(
    real: Tensors, labels: Tensor, synthetic: Tensors, settings: ClassifierSettings, hardware: Hardware
) -> Tensors:
    """Real views are [rows, width], of the seen classes. Synthetic ones are [unseen classes, N_syn, width]."""
    if settings.kind == "softmax":
        return _fit_softmax(real, labels, synthetic, settings, hardware)
    shares = {"v": 1 - settings.r_weight, "r": settings.r_weight} if len(real) > 1 else dict.fromkeys(real, 1)
    classifier: Tensors = {}
    for view, x in real.items():
        centre = x.mean(0)
        prototypes = torch.cat([class_means(x, labels), synthetic[view].mean(1)]) - centre
        classifier |= {f"{view}.centre": centre, f"{view}.prototypes": normalize(prototypes) * shares[view]}
    return classifier


def classify(classifier: Tensors, views: Tensors) -> Tensor:
    """[rows, classes], with the seen classes first."""
    if "weight" in classifier:
        return _joined(views) @ classifier["weight"] + classifier["bias"]
    unit = {view: normalize(x - classifier[f"{view}.centre"]) for view, x in views.items()}
    return _joined(unit) @ _joined({view: classifier[f"{view}.prototypes"] for view in views}).T


def _joined(views: Tensors) -> Tensor:
    return torch.cat([views[name] for name in sorted(views)], dim=-1)


def _fit_softmax(
    real: Tensors, labels: Tensor, synthetic: Tensors, settings: ClassifierSettings, hardware: Hardware
) -> Tensors:
    fake = _joined(synthetic)
    seen, (unseen, n_syn, width) = int(labels.max()) + 1, fake.shape
    x = torch.cat([_joined(real), fake.flatten(0, 1)])
    y = torch.cat([labels, seen + torch.arange(unseen, device=x.device).repeat_interleave(n_syn)])
    layer = Linear(width, seen + unseen, std=0.02)
    place(layer, hardware)
    adam = Adam(layer, settings.lr)
    for _ in range(settings.epochs):
        for rows in torch.randperm(len(x), device=x.device).split(max(n_syn, MIN_BATCH)):
            cross_entropy(layer(x[rows]), y[rows]).backward()
            adam.step()
    return {name: tensor / NATS for name, tensor in layer.state_dict().items()}
