"""Soft self-training on unlabelled rows, which moves only the classes that it finds among them."""

import torch
from torch import Tensor

from zerodiff_core.adaptation.evidence import Evidence
from zerodiff_core.adaptation.prototypes import Prototypes
from zerodiff_core.data.dataset import Floats
from zerodiff_core.predictor import Predictor

ROUNDS = 8
SHARPNESS = 2.5  # over the calibrated probabilities, which would spread each row over too many classes
FEWEST_ROWS = 2
DOUBT = 0.2  # the range of leads over which presence rises from 0 to 1, as a share of the penalty
CAUTIOUS = 1 / 8  # the trust with which it first finds out which classes are there


def pool_weights(model: Predictor, prototypes: Prototypes, evidence: Evidence, x: Floats, unit: Tensor) -> Tensor:
    """[rows, classes]: what each row adds to each class. `unit` has the rows x as the prototypes see them."""
    totals = prototypes.totals(model, evidence)
    moves = torch.arange(len(totals)) >= model.trained
    beyond_cosine = model.own_scores(model.views(x)) - unit @ prototypes.start.T

    def self_train(trust: Tensor) -> Tensor:
        """Each row's share in each class, once the classes have moved towards their rows with this trust."""
        weights = torch.zeros_like(beyond_cosine)
        for _ in range(ROUNDS):
            keep, paid = prototypes.balance(evidence.weights + weights.sum(0))
            scores = _cosines(unit, totals, weights).addcmul_(beyond_cosine, keep).sub_(paid)
            shares = scores.mul_(SHARPNESS / model.temperature("all")).softmax(1)
            weights = shares * trust
        return shares

    # Trusted fully, an absent class would take over a trained one's rows, and so look present.
    shares = self_train(CAUTIOUS * moves)
    presence = _presence(_cosines(unit, totals, CAUTIOUS * shares), shares, moves, prototypes.penalty)
    trust = model.trust["pool"] * moves * presence
    return self_train(trust) * trust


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
    return (0.5 + (mean - error) / (DOUBT * max(penalty, 0.05))).clamp(0, 1) * (support > FEWEST_ROWS)
