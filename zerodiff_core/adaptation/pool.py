"""Soft self-training on unlabelled rows, which moves only the classes that it finds among them."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zerodiff_core.adaptation.evidence import Evidence
from zerodiff_core.adaptation.prototypes import Prototypes
from zerodiff_core.predictor import Predictor

ROUNDS = 8
SHARPNESS = 2.5  # over the calibrated probabilities, which would spread each row over too many classes
FEWEST_ROWS = 2


def pool_weights(model: Predictor, prototypes: Prototypes, evidence: Evidence, x: Tensor, scores: Tensor) -> Tensor:
    """[rows, classes]: what each row adds to each class. `scores` are the model's, and x has unit rows."""
    totals, trust = prototypes.totals(model, evidence), model.trust["pool"]
    moves = torch.arange(len(totals)) >= model.trained
    fixed = scores - x @ normalize(totals).T + prototypes.handicaps(model, evidence.weights)
    for _ in range(ROUNDS):
        shares = (scores * (SHARPNESS / model.temperature("all"))).softmax(1)
        weights = trust * shares * moves
        scores = fixed + _cosines(x, totals, weights) - prototypes.handicaps(model, evidence.weights + weights.sum(0))
    return weights * _presence(_cosines(x, totals, trust * shares), shares, moves, model.penalty)


def _cosines(x: Tensor, totals: Tensor, weights: Tensor) -> Tensor:
    """Of each row to each class with the other rows added. A row that counted itself would confirm any guess."""
    totals = totals + weights.T @ x
    products = x @ totals.T
    squares = (weights - 2 * products).mul_(weights).add_(totals.square().sum(1))
    return products.sub_(weights).mul_(squares.clamp_min_(1e-12).rsqrt_())


def _presence(cosines: Tensor, shares: Tensor, moves: Tensor, penalty: float) -> Tensor:
    """From 0 to 1 for each class: whether its rows are a cluster of their own.

    A class that is absent captures part of a neighbour's rows, and those stay as close to that neighbour. So each class
    is set against all that are surer than it: the trained ones, and those with more of the pool.
    """
    support = shares.sum(0)
    order = torch.where(moves, support, torch.inf).argsort(descending=True, stable=True)
    rivals = torch.full_like(cosines, -1)
    rivals[:, order[1:]] = cosines[:, order[:-1]].cummax(1).values
    leads, rows = cosines - rivals, support.clamp_min(1e-6)
    mean = (shares * leads).sum(0) / rows
    error = (shares * (leads - mean).square()).sum(0).sqrt() / rows
    return (0.5 + 5 * (mean - error) / max(penalty, 0.05)).clamp(0, 1) * (support > FEWEST_ROWS)
