"""Runs a plug-in for two steps on made-up rows, so that a breach of the interface shows before any work starts."""

import multiprocessing
import os
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch

from zerodiff_core.errors import BrokenMethod
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages.fitted import Fitted
from zerodiff_core.stages.pipeline import Pipeline
from zerodiff_core.stages.task import Task

SECONDS = 5
SEEN, CLASSES, WIDTH = 12, 15, 16
SHORT = {"length": 2, "unit": "iterations", "iterations": 2, "checkpoints": 1, "n_syn": 2, "epochs": 1}


def check_interface(recipe: Recipe) -> None:
    """In a child process, since a plug-in may hang or crash. Such faults are left for a real run to report."""
    context = multiprocessing.get_context("fork")
    answer, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(recipe, sender))
    child.start()
    child.join(SECONDS)
    child.kill()
    child.join()
    if answer.poll():
        raise BrokenMethod(f"{recipe.method}.py: {answer.recv_bytes().decode()}")


def _report(recipe: Recipe, sender: Connection) -> None:
    sys.stdout = sys.stderr = silence = Path(os.devnull).open("w")  # noqa: SIM115
    for descriptor in (1, 2):
        os.dup2(silence.fileno(), descriptor)
    try:
        _run(recipe)
    except BrokenMethod as error:
        sender.send_bytes(str(error).encode())


def _run(recipe: Recipe) -> None:
    hardware = Hardware("cpu", "float32", 1)
    hardware.claim()
    settings = recipe.build({name: SHORT[last] for name in recipe.settings if (last := name.split(".")[-1]) in SHORT})
    labels, semantics = torch.arange(SEEN).repeat(4), torch.rand(CLASSES, 6)
    rows = {"features": torch.randn(len(labels), WIDTH)}
    task = Task(rows, labels, semantics, np.arange(CLASSES), SEEN, 1, (0, "trial run"))
    pipeline = Pipeline(recipe.code.model, task, settings, hardware)
    with tempfile.TemporaryDirectory() as folder:
        [checkpoint] = pipeline.fit(Runtime(hardware, Cache(Path(folder))))
    Fitted(pipeline, checkpoint).classifier(settings)
