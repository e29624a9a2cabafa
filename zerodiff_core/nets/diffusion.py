"""The variance-preserving diffusion of Eq. 1, 2 and 6-8. Step t, from 0 to T - 1, joins x_t and x_{t+1}."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

BETA_MIN, BETA_MAX = 0.1, 20.0
Denoise = Callable[[Tensor, Tensor], Tensor]  # from x_{t+1} and t to x_0


class Diffusion:
    def __init__(self, steps: int, device: str | torch.device = "cpu", others: Sequence[float] = ()) -> None:
        """`others` are β_max of further schedules, or branches. Step t of branch b has the number b · T + t."""
        self.steps = steps
        s = 0.001 + 0.999 * torch.linspace(0, 1, steps + 1, dtype=torch.float64)
        log_signal = -BETA_MIN * s - 0.5 * (s.new_tensor([BETA_MAX, *others])[:, None] - BETA_MIN) * s**2
        alpha_bar = (log_signal - log_signal[:, :1]).exp()
        before, after = alpha_bar[:, :-1].flatten(), alpha_bar[:, 1:].flatten()
        beta = 1 - after / before

        def table(*columns: Tensor) -> Tensor:
            return torch.stack(columns)[..., None].to(device, torch.get_default_dtype())

        self._forward = table(before.sqrt(), (1 - before).sqrt(), (1 - beta).sqrt(), beta.sqrt())
        self._posterior = table(
            before.sqrt() * beta / (1 - after),
            (1 - beta).sqrt() * (1 - before) / (1 - after),
            ((1 - before) / (1 - after) * beta).sqrt(),
        )
        # The share of signal in x_t, and Eq. 16's noise-to-data ratio κ of x_{t+1}.
        self.signal, self.kappa = table(before.sqrt(), 1 - after.sqrt())[..., 0]

    def pair(self, x_0: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        """x_t and x_{t+1} of one forward chain (Eq. 1, 2)."""
        signal, noise, step_signal, step_noise = self._forward[:, t]
        x_t = torch.randn_like(x_0).mul_(noise).addcmul_(x_0, signal)
        return x_t, torch.randn_like(x_0).mul_(step_noise).addcmul_(x_t, step_signal)

    def posterior(self, x_0: Tensor, x_next: Tensor, t: Tensor) -> Tensor:
        """A draw of x_t given x_0 and x_{t+1} (Eq. 6-8)."""
        of_clean, of_next, noise = self._posterior[:, t]
        return torch.randn_like(x_next).mul_(noise).addcmul_(x_next, of_next).addcmul_(x_0, of_clean)

    def chain(self, denoise: Denoise, noise: Tensor, steps: int, branch: Tensor | int = 0) -> list[Tensor]:
        """The state after each of `steps` reverse steps. The last is the prediction of x_0, with no noise added."""
        t = torch.full((len(noise),), self.steps - 1, device=noise.device) + branch * self.steps
        states, x_0 = [noise], denoise(noise, t)
        for _ in range(min(steps, self.steps) - 1):
            states.append(self.posterior(x_0, states[-1], t))
            t = t - 1
            x_0 = denoise(states[-1], t)
        return [*states[1:], x_0]
