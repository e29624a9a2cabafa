"""ZeroDiff as a chain of stages: feature space, r, DRG, DFG, synthesis, classifier."""

from collections.abc import Generator, Iterator
from functools import partial

from torch import Tensor

from zerodiff_core.methods.zerodiff.networks import Shape
from zerodiff_core.methods.zerodiff.settings import ChainSettings, ZeroDiffSettings
from zerodiff_core.methods.zerodiff.synthesis import Sampler
from zerodiff_core.methods.zerodiff.trainer import GeneratorTrainer
from zerodiff_core.runtime import Runtime
from zerodiff_core.stages.generative import classifiers
from zerodiff_core.stages.head import HeadTrainer, apply_head
from zerodiff_core.stages.space import apply_semantics, fit_semantics
from zerodiff_core.stages.training import Training, iterations
from zerodiff_core.stages.views import Spaces
from zerodiff_core.task import Checkpoint, Task
from zerodiff_core.tensors import Tensors, nest, part

VIEWS = {"drg": "r", "dfg": "v"}


def fit(task: Task, settings: ZeroDiffSettings, runtime: Runtime) -> Generator[Checkpoint, None, None]:
    chain = _Chain(task, settings, runtime)
    *earlier, last = settings.generators
    for stage in earlier:
        [(_, weights)] = chain.train(stage, 1)
        chain.state |= nest(**{stage: weights})
    for step, weights in chain.train(last, settings.checkpoints):
        yield chain.checkpoint(step, chain.state | nest(**{last: weights}))


class _Chain:
    def __init__(self, task: Task, settings: ZeroDiffSettings, runtime: Runtime) -> None:
        self.task, self.settings, self.runtime = task, settings, runtime
        seen = task.semantics[: task.seen]
        semantics = {stage: fit_semantics(seen, getattr(settings, stage).semantics) for stage in settings.generators}
        self.a: Tensors = {stage: apply_semantics(space, task.semantics) for stage, space in semantics.items()}
        self.state = nest(a=nest(**semantics))
        self.spaces = Spaces(task, settings.space, runtime)
        if "drg" in settings.generators and "r" not in self.spaces.rows:
            self.add_head()
        self.state |= self.spaces.state

    def add_head(self) -> None:
        task, settings, v = self.task, self.settings.head, self.spaces.rows["v"]
        key = self.runtime.key("head", self.spaces.keys["v"], settings, task.stream)
        build = partial(HeadTrainer, v, task.labels, settings, self.runtime.hardware)
        head = Training("head", key, task.stream, build, self.runtime).last(settings.iterations)
        self.state |= nest(head=head)
        self.spaces.add("r", apply_head(head, v), key)

    def shape(self, stage: str) -> Shape:
        rows = self.spaces.rows
        r = rows["r"].shape[1] if stage == "dfg" and "drg" in self.settings.generators else 0
        x, a = rows[VIEWS[stage]].shape[1], self.a[stage].shape[1]
        return Shape(getattr(self.settings, stage), x, a, r, self.settings.space.kind == "minmax")

    def train(self, stage: str, checkpoints: int) -> Iterator[tuple[int, Tensors]]:
        """The DFG learns from real r, so its key leaves the DRG out."""
        task, shape, x = self.task, self.shape(stage), self.spaces.rows[VIEWS[stage]]
        inputs = self.spaces.keys if shape.r else self.spaces.keys[VIEWS[stage]]
        key = self.runtime.key(stage, inputs, task.semantics_key, shape.settings, checkpoints, task.stream)
        r = self.spaces.rows["r"] if shape.r else x[:, :0]
        build = partial(GeneratorTrainer, shape, x, r, task.labels, self.a[stage][: task.seen], self.runtime.hardware)
        training = Training(stage, key, task.stream, build, self.runtime)
        return training.checkpoints(iterations(shape.settings, len(x)), checkpoints)

    def checkpoint(self, step: int, state: Tensors) -> Checkpoint:
        hardware, stages = self.runtime.hardware, self.settings.generators
        samplers = {stage: Sampler(self.shape(stage), part(state, stage), hardware) for stage in stages}

        def synthesize(classes: Tensor, settings: ChainSettings) -> Tensors:
            views: Tensors = {}
            for stage, sampler in samplers.items():
                a = self.a[stage][classes]
                views[VIEWS[stage]] = sampler(a, views.get("r", a[:, :0]), settings.steps)
            return views

        real = {VIEWS[stage]: self.spaces.rows[VIEWS[stage]] for stage in stages}
        return Checkpoint(step, state, classifiers(self.task, real, self.a[stages[-1]], synthesize, hardware))
