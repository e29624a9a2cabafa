"""A variant: ZeroDiff with one more loss term, which matches the means of fake and real rows."""

from dataclasses import dataclass

from zerodiff_core.methods import zerodiff


@dataclass(frozen=True, kw_only=True)
class Settings(zerodiff.Settings):
    matching: float = 1  # dfg.matching on the command line


class MeanMatching(zerodiff.ZeroDiff):
    def generator_terms(self, batch: zerodiff.Batch) -> zerodiff.Tensors:
        gap = (batch.fake - batch.x).mean(0).square().sum()
        return super().generator_terms(batch) | {"matching": self.settings.matching * gap}
