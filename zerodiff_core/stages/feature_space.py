"""The spaces in which features and semantics are modelled. Each is fitted on training rows or seen classes alone."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.settings import SemanticsSettings, SpaceSettings

SEMANTICS_NORM = 10
BLOCK = 1 << 20  # values at a time, which stay in the processor's cache


def class_means(x: Tensor, labels: Tensor) -> Tensor:
    """Labels run from 0 with no gap."""
    counts = labels.bincount()
    return x.new_zeros(len(counts), x.shape[1]).index_add_(0, labels, x) / counts[:, None]


def fit_space(x: Tensor, labels: Tensor, settings: SpaceSettings) -> Tensors:
    # Rectified features have a few large values and many near zero. A root makes them more like a Gaussian.
    power = torch.tensor(settings.power if x.min() >= 0 else 1.0)
    x = _raised(x, float(power))
    if settings.kind == "minmax":
        low, high = x.aminmax(dim=0)
        return {"power": power, "shift": low, "scale": torch.where(high > low, high - low, torch.inf)}
    shift = x.mean(0)
    centred = x - shift if power == 1 else x.sub_(shift)  # a power made a copy
    scale = (
        torch.stack(centred.aminmax()).abs().max().clamp_min(torch.finfo(x.dtype).tiny)
    )  # keeps squares within float32's range
    return {
        "power": power,
        "shift": shift,
        "scale": scale,
        "axes": _whitened_axes(centred.div_(scale), labels, settings),
    }


def _raised(x: Tensor, power: float) -> Tensor:
    if power == 1:
        return x
    return x.pow(power) if x.numel() and x.amin() >= 0 else x.abs().pow_(power).copysign_(x)


def apply_space(space: Tensors, x: Tensor) -> Tensor:
    if x.is_cpu and len(blocks := x.split(max(256, BLOCK // x.shape[1]))) > 1:
        return torch.cat([apply_space(space, block) for block in blocks])
    x = (_raised(x, float(space["power"])) - space["shift"]).div_(space["scale"])
    if "axes" not in space:
        return x
    # Coordinates get unit variance on average, which is what the diffusion's noise assumes.
    return normalize(x @ space["axes"]) * space["axes"].shape[1] ** 0.5


def _whitened_axes(x: Tensor, labels: Tensor, settings: SpaceSettings) -> Tensor:
    """Whiten by the shrunk within-class covariance Σ, then keep the principal directions of the class means M.

    Semantics are constant within a class, so they say nothing of other directions. Only Σ⁻¹Mᵀ is needed, which
    costs one Cholesky factor of the smaller of the two Gram matrices. This overwrites x.
    """
    means = class_means(x, labels)
    for rows, classes in zip(x.split(256), labels.split(256), strict=True):
        rows -= means[classes]
    residual = x
    solved = means.T
    variance = torch.stack([rows.square().sum() for rows in residual.split(1 << 16)]).sum() / residual.numel()
    if variance > 1e-12:
        residual *= ((1 - settings.shrinkage) / (settings.shrinkage * variance * len(x))).sqrt()
        wide = len(x) < x.shape[1]
        gram = _lower_gram(residual if wide else residual.T)
        gram.diagonal().add_(1)
        factor = torch.linalg.cholesky(gram)
        if wide:
            solved = solved - residual.T @ torch.cholesky_solve(residual @ solved, factor)
        else:
            solved = torch.cholesky_solve(solved, factor)
    spread, directions = _eigen(means, solved)
    count = max(1, min(settings.components, int((spread > 1e-5 * spread[-1]).sum())))
    return solved @ _mixed(directions[:, -count:] / spread[-count:].clamp_min(1e-30).sqrt()).to(x.dtype)


def _eigen(means: Tensor, solved: Tensor) -> tuple[Tensor, Tensor]:
    """Of the symmetric `means @ solved`. With many more classes than columns, the span of `means` holds it all."""
    if len(means) <= 2 * means.shape[1]:
        return tuple(torch.linalg.eigh((means @ solved).double()))
    span, upper = torch.linalg.qr(means.double())
    spread, directions = torch.linalg.eigh(upper @ (solved.double() @ span))
    return spread, span @ directions


def _lower_gram(x: Tensor) -> Tensor:
    """x xᵀ, with little of what lies above the diagonal, since a Cholesky factor does not read that."""
    gram = x.new_zeros(len(x), len(x))
    for start in range(0, len(x), 256):
        gram[start : start + 256, : start + 256] = x[start : start + 256] @ x[: start + 256].T
    return gram


def _mixed(axes: Tensor) -> Tensor:
    """A fixed rotation of principal axes.

    Adam moves every coordinate at the same speed, so on principal axes it fits the weak, noisy directions as fast as
    the strong ones. Rotated, it learns the strong ones first, and stopping early regularises.
    """
    from scipy.fft import dct  # slow to import, and a stored model fits nothing

    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # LAPACK's signs vary with the processor
    return axes @ torch.from_numpy(dct(torch.eye(axes.shape[1]).numpy(), norm="ortho")).to(axes).T


def fit_semantics(seen: Tensor, settings: SemanticsSettings) -> Tensors:
    """`centred` keeps the span of the seen classes: a network can learn nothing about other directions."""
    if settings.kind == "raw":
        return {}
    unit = normalize(_raised(seen.double(), settings.power), eps=1e-300)
    centred = unit - unit.mean(0)
    _, spread, axes = torch.linalg.svd(centred, full_matrices=False)
    count = max(1, int((spread > 1e-6 * spread[0]).sum()))
    axes = _mixed(axes[:count].T / spread[:count].clamp_min(1e-6) ** settings.flatten)
    scale = SEMANTICS_NORM / (centred @ axes).norm(dim=1).mean().clamp_min(1e-6)
    fitted = {"power": torch.tensor(settings.power), "shift": unit.mean(0), "axes": axes * scale}
    return {name: tensor.to(seen.dtype) for name, tensor in fitted.items()}


def apply_semantics(space: Tensors, a: Tensor) -> Tensor:
    if not space:
        return a
    unit = normalize(_raised(a.double(), float(space["power"])), eps=1e-300)
    return (unit.to(a.dtype) - space["shift"]) @ space["axes"]
