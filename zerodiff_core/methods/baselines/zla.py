"""ZLA: a plain WGAN, under a classifier with logit adjustment (see `stages/classifier.py`)."""

from zerodiff_core.methods.wgan import Wgan

SETTINGS = {"classifier.kind": "zla", "classifier.epochs": 10, "classifier.lr": 2e-3, "classifier.seen_odds": 10}


class Zla(Wgan):
    """It differs from its base in its settings alone."""


# The published values: CUB's, and then those of other data sets.
PRESETS = {
    "paper": {
        "settings": {
            "model.batch": 512,
            "model.length": 2000,
            "classifier.kind": "zla",
            "classifier.smoothing": 1,
            "classifier.lr": 0.0001,
            "classifier.epochs": 60,
            "classifier.seen_odds": 30,
            "synthesis.n_syn": 10,
        },
        "by_data": {"awa2": {"classifier.seen_odds": 1000}, "sun": {"classifier.seen_odds": 60}},
    }
}
