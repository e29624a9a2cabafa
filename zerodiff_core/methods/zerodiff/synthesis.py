"""Rows for classes (Algorithm 3): R draws r from the semantics, and G draws v from both."""

import torch
from torch import Tensor

from zerodiff_core.hardware import Hardware
from zerodiff_core.methods.zerodiff.networks import Generator, Shape
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.nets.layers import place
from zerodiff_core.tensors import Tensors


class Sampler:
    def __init__(self, shape: Shape, weights: Tensors, hardware: Hardware) -> None:
        with hardware.stream("load"):
            self.generator = Generator(shape)
        self.generator.load_state_dict(weights, assign=True)
        place(self.generator, hardware)
        self.diffusion = Diffusion(shape.settings.diffusion_steps, hardware.device)

    def __call__(self, a: Tensor, r: Tensor, steps: int) -> Tensor:
        """A row for each row of `a`. `r` has no columns where it is no condition. z and r hold through the steps."""
        generator = self.generator
        z, noise = (torch.randn(len(a), width, device=a.device) for width in (generator.shape.z, generator.shape.x))
        return self.diffusion.sample(lambda x, t: generator.activate(generator(z, a, r, x, t)), noise, steps)
