"""The spaces in which features and semantics are modelled. Each is fitted on training rows or seen classes alone."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.settings import SemanticsSettings, SpaceSettings
from zerodiff_core.stages.units import column_weights, zero_to_one

SEMANTICS_NORM = 10
BLOCK = 1 << 20  # values at a time, which stay in the processor's cache


def class_means(x: Tensor, labels: Tensor) -> Tensor:
    """Labels run from 0 with no gap."""
    counts = labels.bincount()
    return x.new_zeros(len(counts), x.shape[1]).index_add_(0, labels, x) / counts[:, None]


def fit_space(x: Tensor, labels: Tensor, settings: SpaceSettings) -> Tensors:
    """No column's unit or origin changes what `apply_space` gives, but for a network's output: see `units`."""
    if settings.kind == "standard":
        unit = torch.where(x.amax(0) > x.amin(0), x.std(0), torch.inf)
        return {"origin": x.mean(0), "unit": unit, "power": torch.tensor(1.0)}
    origin, span, skewed = zero_to_one(x)
    # Rectified features have a few large values and many near the lowest. A root makes them more like a Gaussian.
    power = settings.power if skewed else 1.0
    space = {"origin": origin, "unit": span, "power": torch.tensor(power)}
    if settings.kind == "minmax":
        return space
    residual = apply_space(space, x)
    shift, means = residual.mean(0), class_means(residual, labels)
    for rows, classes in zip(residual.split(256), labels.split(256), strict=True):
        rows -= means[classes]
    means -= shift
    weights = column_weights(residual, means, labels.bincount(), span.abs() ** power)
    axes = _whitened_axes(residual.mul_(weights), means * weights, settings)
    # A column's bounds are values of single rows, so the model keeps neither, unless a root has to start at one.
    if power == 1:
        centre = origin + shift * span.nan_to_num(posinf=0)
        return space | {"origin": centre, "unit": span / weights, "axes": axes}
    return space | {"unit": span / weights ** (1 / power), "shift": shift * weights, "axes": axes}


def _raised(x: Tensor, power: float) -> Tensor:
    if power == 1:
        return x
    return x.pow(power) if x.numel() and x.amin() >= 0 else x.abs().pow_(power).mul_(x.sign())


def apply_space(space: Tensors, x: Tensor) -> Tensor:
    """x may be in float64. It is rounded only once its origin is gone, so that a large offset costs no digits."""
    blocks = x.split(max(256, BLOCK // x.shape[1]))
    if x.is_cpu and len(blocks) > 1:
        return torch.cat([apply_space(space, block) for block in blocks])
    if "origin" in space:
        x = (x - space["origin"]).div_(space["unit"])
    x = _raised(x.to(space["power"].dtype), float(space["power"]))
    if "shift" in space:
        x = x - space["shift"]
    if "scale" in space:  # models of earlier releases have this, and no origin or unit
        x = x.div_(space["scale"])
    if "axes" not in space:
        return x
    # Coordinates get unit variance on average, which is what the diffusion's noise assumes.
    return normalize(x @ space["axes"]) * space["axes"].shape[1] ** 0.5


def _whitened_axes(residual: Tensor, means: Tensor, settings: SpaceSettings) -> Tensor:
    """Whiten by the shrunk within-class covariance Σ, then keep the principal directions of the class means M.

    Semantics are constant within a class, so they say nothing of other directions. Only Σ⁻¹Mᵀ is needed, which
    costs one Cholesky factor of the smaller of the two Gram matrices. This overwrites `residual`.
    """
    solved = means.T
    variance = torch.stack([rows.square().sum() for rows in residual.split(1 << 16)]).sum() / residual.numel()
    if variance > 1e-12:
        residual *= ((1 - settings.shrinkage) / (settings.shrinkage * variance * len(residual))).sqrt()
        wide = len(residual) < residual.shape[1]
        gram = _lower_gram(residual if wide else residual.T)
        gram.diagonal().add_(1)
        factor = torch.linalg.cholesky(gram)
        if wide:
            solved = solved - residual.T @ torch.cholesky_solve(residual @ solved, factor)
        else:
            solved = torch.cholesky_solve(solved, factor)
    spread, directions = _eigen(means, solved)
    count = max(1, min(settings.components, int((spread > 1e-5 * spread[-1]).sum())))
    return solved @ _mixed(directions[:, -count:] / spread[-count:].clamp_min(1e-30).sqrt()).to(means.dtype)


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
