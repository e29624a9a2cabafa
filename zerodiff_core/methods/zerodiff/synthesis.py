"""Rows for unseen classes (Algorithm 3): R draws r from the semantics, and G draws v from both."""

import torch
from torch import Tensor

from zerodiff_core.hardware import Hardware
from zerodiff_core.methods.zerodiff.networks import Generator, Shape
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.nets.layers import place
from zerodiff_core.tensors import Tensors

CHUNK = 1024  # rows at a time, which keeps activations in the processor's cache


def load_generator(shape: Shape, weights: Tensors, hardware: Hardware) -> Generator:
    generator = Generator(shape)
    generator.load_state_dict(weights, assign=True)
    place(generator, hardware)
    return generator


@torch.no_grad()
def synthesize(generator: Generator, a: Tensor, r: Tensor | None, count: int, steps: int) -> Tensor:
    """[classes, count, width]. `r`, where it is a condition, has that layout too. z and r hold through the steps."""
    shape = generator.shape
    diffusion = Diffusion(shape.settings.diffusion_steps, a.device)
    output = a.new_empty(len(a) * count, shape.x)
    given = output[:, :0] if r is None else r.flatten(0, 1)

    def sample(rows: Tensor) -> Tensor:
        z, noise = (torch.randn(len(rows), width, device=a.device) for width in (shape.z, shape.x))
        side = z, a[rows // count], given[rows]
        return diffusion.sample(lambda x, t: generator.activate(generator(*side, x, t)), noise, steps)

    for rows in torch.arange(len(output), device=a.device).split(CHUNK):
        output[rows] = sample(rows)
    return output.view(len(a), count, -1)
