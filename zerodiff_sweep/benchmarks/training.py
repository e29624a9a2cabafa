"""Benchmarks of the stages, on one thread in float32."""

import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.encoders import hub
from zerodiff_core.encoders.backbone import IMAGENET
from zerodiff_core.encoders.extractor import Extractor
from zerodiff_core.encoders.networks import plain_config
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.evaluation.protocol import evaluate, validate
from zerodiff_core.methods import METHODS, find_method
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.rehearsal import Rehearsal
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.feature_space import fit_space
from zerodiff_core.stages.fine_tuning import TuningTrainer
from zerodiff_core.stages.fitted import Fitted
from zerodiff_core.stages.settings import ExtractorSettings
from zerodiff_core.stages.views import embed
from zerodiff_sweep.benchmarks.measures import Cost, Figure, against_products, generated, once, timed

CPU = Hardware("cpu", "float32", 1)
STEPS = 50


def steps(size: str, folder: Path) -> Iterator[Figure]:
    """One iteration of each method's last network, from a short training with all that surrounds it."""
    data = generated(size)
    for method in (name for name in METHODS if find_method(name).model.defines("step")):
        last = "dfg" if method.startswith("zerodiff") else "model"
        recipe = Recipe.of(method, "fast", "", {f"{last}.length": STEPS, "checkpoints": 1}, {})

        def train(recipe: Recipe = recipe, last: str = last) -> None:
            for path in folder.glob("stages/*"):
                if last == "model" or path.name.startswith("dfg"):
                    path.unlink()
            with Fit(data, final_split(data, 1, 0), recipe, Runtime(CPU, Cache(folder))).checkpoints() as checkpoints:
                list(checkpoints)

        train()
        yield against_products(f"step of {method}", size, train, STEPS)


def stages(size: str, folder: Path) -> Iterator[Figure]:
    """Of ZeroDiff's `fast` preset."""
    data, recipe = generated(size), Recipe.of("zerodiff", "fast", "", {}, {})
    fit = Fit(data, final_split(data, 1, 0), recipe, Runtime(CPU, Cache(folder)))
    task, settings = fit.task, fit.settings
    yield against_products(
        "feature space", size, partial(fit_space, task.samples["features"], task.labels, settings.space)
    )
    with fit.checkpoints() as checkpoints:
        checkpoint = next(checkpoints).checkpoint

    def synthesis() -> Tensors:
        return Fitted(fit.pipeline, checkpoint).training_set(settings).synthetic_means

    yield against_products("synthesis", size, synthesis)
    fitted, views = Fitted(fit.pipeline, checkpoint), embed(checkpoint.state, fit.held_out)
    scores = fit.scorer(fitted, fitted.classifier(settings), views)
    yield against_products("classifier", size, partial(fitted.classifier, settings))
    yield against_products("scoring", size, partial(fit.accuracy, scores))


def trials(size: str, folder: Path) -> Iterator[Figure]:
    data, recipe = generated(size), Recipe.of("zerodiff", "fast", "", {}, {})

    def trial(ratio: float, folds: int) -> None:
        runtime = Runtime(CPU, Cache(folder), salt=uuid.uuid4().hex)
        list(validate(data, class_folds(data, ratio, folds), recipe, runtime))

    yield (fold := against_products("validation fold", size, partial(trial, 1, 1)))
    if "x10" not in size:
        yield against_products("validation fold at 10%", size, partial(trial, 0.1, 1))
        yield fold._replace(feature="trial", cost=once(partial(trial, 1, 4)), seconds=4 * fold.seconds)


def tuning(side: int, _: Path) -> Iterator[Figure]:
    """On a ResNet-50 with random weights."""
    CPU.claim()
    config, settings = {"model_type": "resnet"}, ExtractorSettings(batch=32)
    weights = hub.library().AutoModel.from_config(plain_config(config)).state_dict()
    images, labels = (
        torch.randint(256, (settings.batch, side, side, 3)).byte().numpy(),
        torch.arange(settings.batch) % 8,
    )

    def step(whole: bool) -> Cost:
        extractor = Extractor({"config": config, "size": side, "whole": whole} | IMAGENET, weights, CPU)
        started = extractor.start(list(images))
        trainer = TuningTrainer("ce", extractor.tuned, lambda _: extractor.finish(started), labels, settings, CPU)
        return timed(trainer.step)

    size = f"{settings.batch} images of {side} px"
    yield Figure("fine-tuning step", "Python", size, step(False), "whole network", step(True).seconds)


def paper(size: str, folder: Path) -> Iterator[Figure]:
    """A fold of the `paper` preset, projected from a few iterations of each network and one whole evaluation."""
    narrow = {f"{stage}.{name}": 64 for stage in ("drg", "dfg") for name in ("hidden", "critic_hidden")}
    fixed = narrow | {"head.width": 64, "head.hidden": 64} if size == "small" else {}
    data, recipe = generated(size), Recipe.of("zerodiff", "paper", size, fixed, {})
    runtime = Rehearsal(CPU, Cache(folder), steps=STEPS)
    fit = Fit(data, class_folds(data, 1, 1)[0], recipe.fixing({"checkpoints": 1}), runtime)
    whole = once(lambda: list(evaluate(fit)))
    staged = runtime.staged_seconds
    total = runtime.skipped_seconds + staged + (whole.seconds - staged) * recipe.settings["checkpoints"]
    cost = Cost(total, whole.peak_mb)
    yield Figure("`paper` fold, projected", "Python", size, cost, "its steps", runtime.skipped_seconds)
