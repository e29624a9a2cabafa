"""What a recipe's results depend on, besides its settings and its data."""

from zerodiff_core import mlflow_files
from zerodiff_core.data.splits import class_folds, outer_split, with_test_rows
from zerodiff_core.encoders.backbone import backbone_hash
from zerodiff_core.evaluation import probes
from zerodiff_core.evaluation.protocol import confirm, validate, with_trust
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.code import code_of

PROTOCOL = with_test_rows, outer_split, class_folds, validate, with_trust, confirm


def dependencies(recipe: Recipe) -> dict[str, str]:
    """A hash for each module and each backbone. Probes and MLflow's files change no score, and are left out."""
    code = code_of(*PROTOCOL, recipe.code.model, leaving_out=(probes.__name__, mlflow_files.__name__))
    own = recipe.code.model.__module__
    named = {
        f"{recipe.method}.py" if recipe.source and module == own else module: hash for module, hash in code.items()
    }
    return named | {f"the backbone {name}": backbone_hash(name) for name in recipe.backbones}
