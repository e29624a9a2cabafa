"""ZeroDiff and ZeroDiff++ as a chain of stages: feature space, r, DRG, DFG, synthesis."""

from collections.abc import Callable, Generator, Iterator
from functools import partial

from zerodiff_core.methods.zerodiff.networks import VIEWS, shape_of
from zerodiff_core.methods.zerodiff.settings import ZeroDiffSettings
from zerodiff_core.methods.zerodiff.synthesis import Synthesis
from zerodiff_core.methods.zerodiff.trainer import GeneratorTrainer
from zerodiff_core.runtime.context import VERSIONS, Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.contrastive import apply_head
from zerodiff_core.stages.feature_space import apply_semantics, fit_semantics
from zerodiff_core.stages.synthesis import EvidenceFor, by_synthesis
from zerodiff_core.stages.task import Checkpoint, Task
from zerodiff_core.stages.training import Training, iterations
from zerodiff_core.stages.views import FeatureSpaces


def fit(task: Task, settings: ZeroDiffSettings, runtime: Runtime) -> Generator[Checkpoint, None, None]:
    chain = Chain(task, settings, runtime)
    real = {VIEWS[stage]: chain.spaces.rows[VIEWS[stage]] for stage in settings.generators}
    *earlier, last = settings.generators
    for stage in earlier:
        [(_, weights)] = chain.train(stage, 1)
        chain.state |= nest(**{stage: weights})
    for step, weights in chain.train(last, settings.checkpoints):
        yield Checkpoint(step, chain.state | nest(**{last: weights}), real)


def evidence(checkpoint: Checkpoint, task: Task, settings: ZeroDiffSettings, hardware: Hardware) -> EvidenceFor:
    synthesis = Synthesis(checkpoint, task, settings, hardware)
    return by_synthesis(task, checkpoint.real, synthesis.a[settings.generators[-1]], synthesis, hardware)


class Chain:
    def __init__(self, task: Task, settings: ZeroDiffSettings, runtime: Runtime) -> None:
        self.task, self.settings, self.runtime = task, settings, runtime
        seen = task.semantics[: task.seen]
        semantics = {stage: fit_semantics(seen, getattr(settings, stage).semantics) for stage in settings.generators}
        self.state = nest(a=nest(**semantics))
        self.spaces = spaces = FeatureSpaces(task, settings.space, runtime)
        if "drg" in settings.generators and "r" not in spaces.rows:
            head, key = spaces.fit_head(settings.head)
            self.state |= nest(head=head)
            spaces.add("r", apply_head(head, spaces.rows["v"]), key)
        self.state |= spaces.state

    def train(
        self, stage: str, checkpoints: int, trainer: Callable[..., GeneratorTrainer] = GeneratorTrainer, salt: str = ""
    ) -> Iterator[tuple[int, Tensors]]:
        """The DFG learns from real r, so its key leaves the DRG out. Another `trainer` needs a `salt` for the key."""
        task, rows = self.task, self.spaces.rows
        a = apply_semantics(part(self.state, f"a.{stage}"), task.semantics)[: task.seen]
        shape, x = shape_of(stage, self.settings, rows, a), rows[VIEWS[stage]]
        inputs = self.spaces.keys if shape.r else self.spaces.keys[VIEWS[stage]]
        version = VERSIONS["branches"] * bool(shape.settings.extra_branches)
        key = self.runtime.key(
            stage, inputs, task.semantics_key, shape.settings, checkpoints, task.stream, version, salt
        )
        build = partial(trainer, shape, x, rows["r"] if shape.r else x[:, :0], task.labels, a, self.runtime.hardware)
        training = Training(stage, key, task.stream, build, self.runtime)
        return training.checkpoints(iterations(shape.settings, len(x)), checkpoints)
