"""The joint encoder with no training: the score of the classes' names is all that there is."""

from typing import Any

from torch import Tensor

from zerodiff_core.stages.model import Scorer

# No weight changes an answer. This one sets the scores against what `adapt` learns later.
SETTINGS = {"names.weight": 4}
SPACE = {"names.weight": [4]}


class EncoderAlone(Scorer):
    def score(self, x: Tensor, a: Tensor) -> Tensor:
        return x.new_zeros(len(x), len(a))

    @classmethod
    def unused(cls, settings: Any) -> list[str]:
        return [*super().unused(settings), "space"]
