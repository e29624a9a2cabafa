"""Times one DFG iteration of the product's trainer, on random data of the paper's shape."""

import statistics
import time

import torch

from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.methods.zerodiff import ZeroDiff
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages.model import Problem
from zerodiff_core.stages.model_trainer import ModelTrainer
from zerodiff_core.stages.training import stepper

ROWS = 4096
# The paper's terms and the authors' VAE term, with linear embeddings and new rows for every update.
WORK = {
    "dfg.layers": "slim",
    "dfg.batches": "fresh",
    "dfg.encoder": True,
    "dfg.reconstruction": 1,
    "dfg.lr": 1e-4,
    "dfg.mutual.form": "row",
    "dfg.mutual.weight": 1,
    "dfg.mutual.gamma": 1,
}


def bench_trainer(features: int, semantics: int, hidden: int, batch: int, hardware: Hardware) -> ModelTrainer:
    sizes = {"dfg.hidden": hidden, "dfg.critic_hidden": hidden, "dfg.batch": batch}
    settings = Recipe.of("zerodiff", "paper", "", WORK | sizes, {}).build({}).dfg
    v, r, a = (torch.rand(ROWS, width, device=hardware.device) for width in (features, features, semantics))
    problem = Problem(v, torch.arange(ROWS, device=hardware.device), a, a[:0], bounded=True, r=r)
    return ModelTrainer(ZeroDiff(problem, settings), hardware)


def median_step_seconds(trainer: ModelTrainer, iterations: int, hardware: Hardware) -> float:
    """Leaves out a first iteration, which pays for page faults."""
    hardware.claim()
    step = stepper(trainer, hardware.device)
    seconds = []
    for _ in range(iterations + 1):
        start = time.perf_counter()
        step()["reconstruction"].item()  # waits for the card
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])
