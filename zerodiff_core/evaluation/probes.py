"""Looks inside a confirmed model, for the papers' figures. Each gives JSON, and chooses nothing.

Only seed 0 gets t-SNE, which is slow and cannot be averaged.
"""

import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zerodiff_core.evaluation.adapted import learning_curves
from zerodiff_core.evaluation.assembly import held_out_rows
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.methods.zerodiff import ZeroDiff
from zerodiff_core.methods.zerodiff.gaps import WatchedTrainer
from zerodiff_core.methods.zerodiff.synthesis import Synthesis, scatter
from zerodiff_core.predictor import Predictor
from zerodiff_core.stages.fitted import Fitted
from zerodiff_core.stages.model import Scorer
from zerodiff_core.stages.views import embed

CLASSES, ROWS = 10, 30  # in Fig. 5: real rows of a class at most, and synthetic ones
SDI_ROWS = 200


def run_probes(names: Sequence[str], fit: Fit, fitted: Fitted, model: Predictor) -> dict[str, Any]:
    """Those that apply to this method and seed."""
    found = {}
    for name in names:
        try:
            with fit.runtime.hardware.stream(fit.task.stream, name):
                found[name] = PROBES[name](fit, fitted, model)
        except Exception:  # the run has its scores, and a figure is not worth them
            print(f"The probe {name} failed, and is left out of this run:", traceback.format_exc(), file=sys.stderr)
    return {name: result for name, result in found.items() if result}


@torch.no_grad()
def tsne(fit: Fit, fitted: Fitted, _: Predictor) -> dict[str, Any]:
    """Fig. 5: real and synthetic rows of some unseen classes."""
    if fit.task.stream[0] or isinstance(fitted.model, Scorer):
        return {}
    view = max(fitted.checkpoint.real)  # v, if there is one
    classes = np.unique(fit.labels[fit.labels >= fit.seen])[:CLASSES]
    rows = np.concatenate([np.flatnonzero(fit.labels == c)[:ROWS] for c in classes])
    real = embed(fitted.checkpoint.state, {name: x[rows.tolist()] for name, x in fit.held_out.items()})[view]
    asked = classes.repeat(ROWS)
    fake = fitted.synthesize(torch.from_numpy(asked).to(real.device), fit.settings)[view]
    first = np.unique(fake.cpu().numpy(), axis=0, return_index=True)[1]  # some methods have one row a class
    points = plane(torch.cat([real, fake[first.tolist()]]))
    return {
        "names": [fit.names[c] for c in classes],
        "real": {"points": points[: len(rows)], "classes": classes.searchsorted(fit.labels[rows]).tolist()},
        "synthetic": {"points": points[len(rows) :], "classes": classes.searchsorted(asked[first]).tolist()},
    }


def critic_gaps(fit: Fit, fitted: Fitted, _: Predictor) -> dict[str, Any]:
    """Fig. 7. A stage keeps no critic and sees no held-out row, so this repeats the DFG's training, draw for draw."""
    if not isinstance(fitted.model, ZeroDiff):
        return {}
    rows = np.flatnonzero(fit.labels < fit.task.seen)
    v = embed(fitted.checkpoint.state, {name: x[rows.tolist()] for name, x in fit.held_out.items()})["v"]
    labels, kind = torch.from_numpy(fit.labels[rows]).to(v.device), type(fitted.model)
    trainer = partial(WatchedTrainer, held_out=v, held_out_labels=labels)
    watching = WatchedTrainer, v.cpu().numpy(), fit.labels[rows]
    with fit.runtime.scope("watched"):
        count = fit.settings.checkpoints
        found = dict(fit.pipeline.train(kind, fitted.checkpoint, count, fit.runtime, trainer, *watching))
    names = next(iter(found.values()))
    return {"steps": list(found)} | {name: [float(gaps[name]) for gaps in found.values()] for name in names}


@torch.no_grad()
def sdi(fit: Fit, fitted: Fitted, _: Predictor) -> dict[str, Any]:
    """The supplement's section 1. New rows follow the two classes, since those that picked them overstate the gap."""
    if not isinstance(fitted.model, ZeroDiff):
        return {}
    synthesis = fitted.sampler
    assert isinstance(synthesis, Synthesis)

    def chain(c: int) -> Tensor:
        classes = torch.full((SDI_ROWS,), c, device=fit.runtime.hardware.device)
        return torch.stack(synthesis.chains(classes, fit.settings.synthesis)["v"])

    scatters = torch.stack([scatter(chain(c)[-1]) for c in range(len(fit.names))])
    pair = [int(scatters.argmin()), int(scatters.argmax())]
    states = torch.stack([chain(c) for c in pair], dim=1)  # [steps, 2, rows, width]
    v, labels = fitted.checkpoint.real["v"], fit.task.labels
    return {
        "names": [fit.names[c] for c in pair],
        "scatters": scatters.sort().values.tolist(),
        "real_scatter": float(torch.stack([scatter(v[labels == c]) for c in range(fit.task.seen)]).mean()),
        "gap": scatter(states).diff(dim=1)[:, 0].tolist(),
        "points": [] if fit.task.stream[0] else [plane(each.flatten(0, 1)) for each in states],
    }


def adaptation(fit: Fit, _: Fitted, model: Predictor) -> dict[str, Any]:
    return learning_curves(model, held_out_rows(fit.data, fit.split, fit.extraction.inputs, model))


def plane(x: Tensor) -> list[list[float]]:
    """PCA and then t-SNE, with the supplement's settings."""
    from sklearn.decomposition import PCA  # slow to import, and most runs draw nothing
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    with threadpool_limits(torch.get_num_threads()):
        reduced = PCA(min(30, *x.shape), random_state=0).fit_transform(x.cpu().numpy())
        start = "pca" if reduced.shape[1] > 1 else "random"
        embedding = TSNE(perplexity=min(25, len(x) / 3), learning_rate=150, max_iter=500, init=start, random_state=0)
        return embedding.fit_transform(reduced).astype(float).round(2).tolist()


Probe = Callable[[Fit, Fitted, Predictor], dict[str, Any]]
PROBES: dict[str, Probe] = {"tsne": tsne, "critic_gaps": critic_gaps, "sdi": sdi, "adaptation": adaptation}
