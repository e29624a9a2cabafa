"""`python -m tests.plain` times each WGAN baseline beside its plain twin, at the published sizes."""

import statistics
import time

import torch

from tests import toys
from zerodiff_core.methods.plain_twin import make_plain
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages.model import Problem
from zerodiff_core.stages.model_trainer import ModelTrainer

WGANS = "clswgan", "vaegan", "tfvaegan", "cegan", "zla"


def median_seconds(step, count=3):
    seconds = []
    for _ in range(count + 1):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main():
    hardware = Hardware.choose("cpu")
    hardware.claim()
    problem = Problem(torch.rand(4000, 2048), torch.arange(4000) % 40, torch.rand(40, 85), torch.rand(10, 85), True)
    print(f"Seconds an iteration: plain in float32, tuned in {hardware.precision}")
    for method in WGANS:
        settings = Recipe.of(method, "paper", "", {"model.batch": 64}, {}).settings
        trainer = ModelTrainer(toys.model(method, settings, problem=problem, preset="paper"), hardware)
        tuned = median_seconds(trainer.step)
        plain = median_seconds(make_plain(trainer.model).step)
        print(f"{method:10} {plain:.2f} {tuned:.2f} {plain / tuned:.1f}x", flush=True)


if __name__ == "__main__":
    main()
