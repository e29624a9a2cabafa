"""Looks inside a confirmed model, for the papers' figures. Each gives JSON, and chooses nothing.

Only seed 0 gets t-SNE, which is slow and cannot be averaged.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.methods.zerodiff.gaps import WatchedTrainer
from zerodiff_core.methods.zerodiff.settings import ZeroDiffSettings
from zerodiff_core.methods.zerodiff.stages import Chain
from zerodiff_core.methods.zerodiff.synthesis import Synthesis, scatter
from zerodiff_core.runtime.keys import digest
from zerodiff_core.stages.task import Checkpoint
from zerodiff_core.stages.views import embed

CLASSES, ROWS = 10, 30  # in Fig. 5: real rows of a class at most, and synthetic ones
SDI_ROWS = 200


def run_probes(names: Sequence[str], fit: Fit, checkpoint: Checkpoint) -> dict[str, Any]:
    """Those that apply to this method and seed."""
    found = {}
    for name in names:
        with fit.runtime.hardware.stream(fit.task.stream, name):
            if result := PROBES[name](fit, checkpoint):
                found[name] = result
    return found


@torch.no_grad()
def tsne(fit: Fit, checkpoint: Checkpoint) -> dict[str, Any]:
    """Fig. 5: real and synthetic rows of some unseen classes."""
    if fit.task.stream[0]:
        return {}
    view = max(checkpoint.real)  # v, if there is one
    classes = np.unique(fit.labels[fit.labels >= fit.task.seen])[:CLASSES]
    rows = np.concatenate([np.flatnonzero(fit.labels == c)[:ROWS] for c in classes])
    real = embed(checkpoint.state, {name: x[rows] for name, x in fit.held_out.items()})[view]
    asked = classes.repeat(ROWS)
    fake = fit.evidence(checkpoint)(fit.settings).synthesize(torch.from_numpy(asked).to(real.device))[view]
    _, first = np.unique(fake.cpu().numpy(), axis=0, return_index=True)  # some methods have one row a class
    points = plane(torch.cat([real, fake[first]]))
    return {
        "names": [fit.names[c] for c in classes],
        "real": {"points": points[: len(rows)], "classes": classes.searchsorted(fit.labels[rows]).tolist()},
        "synthetic": {"points": points[len(rows) :], "classes": classes.searchsorted(asked[first]).tolist()},
    }


def critic_gaps(fit: Fit, checkpoint: Checkpoint) -> dict[str, Any]:
    """Fig. 7. A stage keeps no critic and sees no held-out row, so this repeats the DFG's training, draw for draw."""
    if not _has_dfg(fit):
        return {}
    rows = np.flatnonzero(fit.labels < fit.task.seen)
    v = embed(checkpoint.state, {name: x[rows] for name, x in fit.held_out.items()})["v"]
    trainer = partial(WatchedTrainer, held_out=v, held_out_labels=torch.from_numpy(fit.labels[rows]).to(v.device))
    with fit.runtime.scope("watched"):
        chain, salt = Chain(fit.task, fit.settings, fit.runtime), digest(v.cpu().numpy(), fit.labels[rows])
        found = dict(chain.train("dfg", fit.settings.checkpoints, trainer, salt))
    names = next(iter(found.values()))
    return {"steps": list(found)} | {name: [float(gaps[name]) for gaps in found.values()] for name in names}


@torch.no_grad()
def sdi(fit: Fit, checkpoint: Checkpoint) -> dict[str, Any]:
    """The supplement's section 1. New rows follow the two classes, since those that picked them overstate the gap."""
    if not _has_dfg(fit):
        return {}
    synthesis = Synthesis(checkpoint, fit.task, fit.settings, fit.runtime.hardware)

    def chain(c: int) -> Tensor:
        classes = torch.full((SDI_ROWS,), c, device=fit.runtime.hardware.device)
        return torch.stack(synthesis.chains(classes, fit.settings.synthesis)["v"])

    scatters = torch.stack([scatter(chain(c)[-1]) for c in range(len(fit.names))])
    pair = [int(scatters.argmin()), int(scatters.argmax())]
    states = torch.stack([chain(c) for c in pair], dim=1)  # [steps, 2, rows, width]
    v, labels = checkpoint.real["v"], fit.task.labels
    return {
        "names": [fit.names[c] for c in pair],
        "scatters": scatters.sort().values.tolist(),
        "real_scatter": float(torch.stack([scatter(v[labels == c]) for c in range(fit.task.seen)]).mean()),
        "gap": scatter(states).diff(dim=1)[:, 0].tolist(),
        "points": [] if fit.task.stream[0] else [plane(each.flatten(0, 1)) for each in states],
    }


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


def _has_dfg(fit: Fit) -> bool:
    return isinstance(fit.settings, ZeroDiffSettings) and "dfg" in fit.settings.generators


PROBES: dict[str, Callable[[Fit, Checkpoint], dict[str, Any]]] = {"tsne": tsne, "critic_gaps": critic_gaps, "sdi": sdi}
