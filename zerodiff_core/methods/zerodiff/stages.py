"""ZeroDiff as a chain of stages: feature space, r, DRG, DFG, synthesis, classifier."""

from collections.abc import Iterator
from functools import lru_cache, partial

from torch import Tensor

from zerodiff_core.methods.zerodiff.networks import Shape
from zerodiff_core.methods.zerodiff.settings import ZeroDiffSettings
from zerodiff_core.methods.zerodiff.synthesis import load_generator, synthesize
from zerodiff_core.methods.zerodiff.trainer import GeneratorTrainer
from zerodiff_core.runtime import Runtime
from zerodiff_core.stages.classifier import fit_classifier
from zerodiff_core.stages.head import HeadTrainer, apply_head
from zerodiff_core.stages.settings import SynthesisSettings
from zerodiff_core.stages.space import apply_semantics, apply_space, fit_semantics, fit_space
from zerodiff_core.stages.training import Training
from zerodiff_core.task import Checkpoint, Task
from zerodiff_core.tensors import Tensors, nest, part

VIEWS = {"drg": "r", "dfg": "v"}


def fit(task: Task, settings: ZeroDiffSettings, runtime: Runtime) -> Iterator[Checkpoint]:
    return _Fit(task, settings, runtime).checkpoints()


def embed(state: Tensors, samples: Tensors) -> Tensors:
    """v and r, each where its generator exists."""
    views = {}
    if space := part(state, "v"):
        views["v"] = apply_space(space, samples["features"])
    if space := part(state, "r"):
        head = part(state, "head")
        views["r"] = apply_space(space, apply_head(head, views["v"]) if head else samples["representations"])
    return {view: views[view] for stage, view in VIEWS.items() if part(state, stage)}


class _Fit:
    def __init__(self, task: Task, settings: ZeroDiffSettings, runtime: Runtime) -> None:
        self.task, self.settings, self.runtime = task, settings, runtime
        seen = task.semantics[: task.seen]
        spaces = {stage: fit_semantics(seen, getattr(settings, stage).semantics) for stage in settings.generators}
        self.state = nest(a=nest(**spaces))
        self.a: Tensors = {stage: apply_semantics(space, task.semantics) for stage, space in spaces.items()}
        self.views: Tensors = {}
        self.keys: dict[str, str] = {}
        self.add_view("v", task.samples["features"], task.rows_key)
        if "drg" in settings.generators and "representations" in task.samples:
            self.add_view("r", task.samples["representations"], task.rows_key)
        elif "drg" in settings.generators:
            self.add_head()

    def add_view(self, view: str, x: Tensor, source_key: str) -> None:
        self.keys[view] = key = self.runtime.key("space", view, source_key, self.settings.space)
        space = self.runtime.once(key, lambda: fit_space(x, self.task.labels, self.settings.space))
        self.state |= nest(**{view: space})
        self.views[view] = apply_space(space, x)

    def add_head(self) -> None:
        task, settings = self.task, self.settings.head
        key = self.runtime.key("head", self.keys["v"], settings, task.stream)
        build = partial(HeadTrainer, self.views["v"], task.labels, settings, self.runtime.hardware)
        head = Training("head", key, task.stream, build, self.runtime).last(settings.iterations)
        self.state |= nest(head=head)
        self.add_view("r", apply_head(head, self.views["v"]), key)

    def shape(self, stage: str) -> Shape:
        r = self.views["r"].shape[1] if stage == "dfg" and "r" in self.views else 0
        x, a = self.views[VIEWS[stage]].shape[1], self.a[stage].shape[1]
        return Shape(getattr(self.settings, stage), x, a, r, self.settings.space.kind == "minmax")

    def train(self, stage: str, checkpoints: int) -> Iterator[tuple[int, Tensors]]:
        """The DFG learns from real r, so its key leaves the DRG out."""
        task, shape, x = self.task, self.shape(stage), self.views[VIEWS[stage]]
        inputs = self.keys if stage == "dfg" else self.keys["r"]
        key = self.runtime.key(stage, inputs, task.semantics_key, shape.settings, checkpoints, task.stream)
        r = self.views["r"] if shape.r else x[:, :0]
        build = partial(GeneratorTrainer, shape, x, r, task.labels, self.a[stage][: task.seen], self.runtime.hardware)
        per_unit = -(-len(x) // shape.settings.batch) if shape.settings.unit == "epochs" else 1
        training = Training(stage, key, task.stream, build, self.runtime)
        return training.checkpoints(shape.settings.length * per_unit, checkpoints)

    def checkpoints(self) -> Iterator[Checkpoint]:
        *earlier, last = self.settings.generators
        for stage in earlier:
            [(_, weights)] = self.train(stage, 1)
            self.state |= nest(**{stage: weights})
        for step, weights in self.train(last, self.settings.checkpoints):
            yield self.checkpoint(step, self.state | nest(**{last: weights}))

    def checkpoint(self, step: int, state: Tensors) -> Checkpoint:
        task, hardware = self.task, self.runtime.hardware

        @lru_cache(maxsize=1)
        def synthetic(settings: SynthesisSettings) -> Tensors:
            count, views = max(1, round(settings.n_syn * task.ratio)), Tensors()
            for stage in self.settings.generators:
                with hardware.stream(task.stream, "synthesis", stage):
                    generator = load_generator(self.shape(stage), part(state, stage), hardware)
                    unseen = self.a[stage][task.seen :]
                    views[VIEWS[stage]] = synthesize(generator, unseen, views.get("r"), count, settings.steps)
            return views

        def classifier(settings: ZeroDiffSettings) -> Tensors:
            fake = synthetic(settings.synthesis)
            real = {view: self.views[view] for view in fake}
            with hardware.stream(task.stream, "classifier"):
                return fit_classifier(real, task.labels, fake, settings.classifier, hardware)

        return Checkpoint(step, state, classifier)
