"""One model with no search: what `zerodiff train` and the estimator do."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import CLASS_GROUPS, Split, class_folds, final_split
from zerodiff_core.errors import InputError
from zerodiff_core.evaluation.assembly import held_out_rows, untrained_model
from zerodiff_core.evaluation.estimate import estimate
from zerodiff_core.evaluation.protocol import confirm, final_model, with_trust
from zerodiff_core.evaluation.race import race
from zerodiff_core.evaluation.selection import USUAL_PENALTY, Choice
from zerodiff_core.methods.plugin import name_and_source
from zerodiff_core.methods.recipe import ENCODER_ALONE, Recipe, check_encoder_settings
from zerodiff_core.methods.trial_run import check_interface
from zerodiff_core.predictor import USUAL_TEMPERATURE, Predictor
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.stages.extraction import Inputs

AUTO = "auto"
ENTRANTS = "closed_form", "zerodiff", "eszsl", "ale", "dap"
SHARED = "extractor.", "names."  # settings that leave the choice of method open
Trained = tuple[Predictor, dict[str, Any]]  # with what metrics.json holds


def recipes_for(data: Dataset, method: str, preset: str, settings: Mapping[str, Any]) -> list[Recipe]:
    """`auto` means all that may suit the data. With a preset or a setting of a method's own, it means ZeroDiff."""
    check_encoder_settings(settings, [data.takes])
    if method == AUTO and (preset != "fast" or not all(name.startswith(SHARED) for name in settings)):
        method = "zerodiff"

    def recipe(name: str, source: str = "") -> Recipe:
        return Recipe.for_data(data, name, preset, settings, {}, source)

    if method != AUTO:
        found = recipe(*name_and_source(method))
        if found.source:
            check_interface(found)
        return [found]
    recipes = [_in_one_space(each) if each.code.model.defines("step") else each for each in map(recipe, ENTRANTS)]
    return [*recipes, recipe(ENCODER_ALONE)] if recipes[0].reads_names else recipes


def _in_one_space(recipe: Recipe) -> Recipe:
    """The closed form tries the other feature spaces, in a fraction of the time that a training would take."""
    return recipe.fixing({"space.kind": recipe.settings["space.kind"]})


def train_one(
    data: Dataset,
    recipes: Sequence[Recipe],
    runtime: Runtime,
    ratio: float = 1,
    seed: int = 0,
    count: int = CLASS_GROUPS,
    say: Callable[[str], None] = lambda _: None,
) -> Trained:
    """Choose the method, its checkpoint, cheap settings and penalty on `count` folds, then fit on all kept rows."""
    split = final_split(data, ratio, seed)
    try:
        folds = class_folds(data, ratio, count, seed)
    except InputError as error:
        if len(data.seen) >= CLASS_GROUPS and count > CLASS_GROUPS:  # fewer folds might do
            raise
        return _with_defaults(data, split, recipes, runtime, str(error))
    entrants = race(data, folds, recipes, runtime, say)
    recipe = entrants[0].recipe
    choice = with_trust(data, folds, recipe, entrants[0].choice, runtime)
    found: dict[str, Any] = {"val_h": choice.val_h, "standings": [each.standing for each in entrants]}
    if data.has_full_test:
        result = confirm(data, split, recipe, choice, runtime)
        return result.predictor, result.scores | found | result.of_classes
    try:
        estimated, classes = estimate(data, folds, recipes, runtime, say)
        found |= {"estimate": estimated} | classes
    except InputError as error:
        found |= {"estimate": None, "no_estimate": str(error)}
    model = final_model(data, split, recipe, choice, runtime)
    return model, found | _test_scores(data, split, recipe, model, runtime)


def _with_defaults(data: Dataset, split: Split, recipes: Sequence[Recipe], runtime: Runtime, reason: str) -> Trained:
    """Where nothing can be validated. A joint encoder is then surer than anything learnt from so little."""
    recipe = recipes[-1] if recipes[-1].method == ENCODER_ALONE else recipes[0]
    if recipe.method == ENCODER_ALONE:
        model = untrained_model(data, split, recipe, runtime)
    elif len(data.seen) < 2:
        raise InputError(f"{recipe.method} needs training rows of at least two classes, or else a joint encoder")
    else:
        fixed = {name: recipe.settings[name] for name in recipe.cheap}
        if "classifier.smoothing" in fixed:  # so few classes say nothing of each other's means
            fixed["classifier.smoothing"] = 0
        recipe = recipe.fixing(fixed)
        choice = Choice(recipe.settings.get("checkpoints", 1), {}, USUAL_PENALTY, 0, [], {"all": USUAL_TEMPERATURE})
        model = final_model(data, split, recipe, choice, runtime)
    found = {"estimate": None, "no_estimate": reason, "defaults": True}
    return model, found | _test_scores(data, split, recipe, model, runtime)


def _test_scores(data: Dataset, split: Split, recipe: Recipe, model: Predictor, runtime: Runtime) -> dict[str, Any]:
    """Those that the test rows can give."""
    if not len(split.held_out):
        return {}
    result = held_out_rows(data, split, Inputs(data, split, recipe.build({}), runtime), model).accuracy(model)
    return result.scores() | result.of_classes(model.class_names)
