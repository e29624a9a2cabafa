"""What `train` and `evaluate` say of one model, in the terminal and on a page."""

from collections.abc import Iterator, Mapping
from typing import Any

from zerodiff_core.errors import some
from zerodiff_core.predictor import Predictor
from zerodiff_sweep.report.templates import render

Metrics = Mapping[str, Any]  # as in metrics.json
MEANINGS = {
    "t1": "T1: new classes, among the new ones",
    "u": "U: new classes, among all",
    "s": "S: known classes, among all",
    "h": "H: the harmonic mean of U and S",
}
WEAKEST = 5
FEW_ROWS = 10  # a class, below which more would help


def training_lines(model: Predictor, metrics: Metrics) -> Iterator[str]:
    if len(standings := metrics.get("standings", [])) > 1:
        yield "Methods in validation, ranked by the mean of H and T1:"
        for each in standings:
            dropped = f", dropped after fold {each['folds']}" if each["folds"] < standings[0]["folds"] else ""
            yield f"  {each['method']:<14}H {each['h']:5.1f}  T1 {each['t1']:5.1f}{dropped}"
    yield from choice_lines(model, metrics)
    if estimate := metrics.get("estimate"):
        yield estimate_title(estimate)
        for name, meaning in MEANINGS.items():
            yield "  {:<37}{mean:5.1f} ({low:.1f} to {high:.1f}), chance {chance:.1f}".format(meaning, **estimate[name])
    if scores := list(score_lines(metrics)):
        yield from ("Accuracy (%) on the test rows, as a mean over classes:", *scores)
    yield from caveats(metrics)


def choice_lines(model: Predictor, metrics: Metrics) -> Iterator[str]:
    if not model.trained:
        examples = ", with the training rows as examples" if model.seen else ""
        yield f"The model is the encoder's own classifier{examples}."
        return
    how = "It has default settings" if metrics.get("defaults") else "Validation chose its settings"
    names = (
        f", and the names' own score weighs {model.settings['names.weight']:g}"
        if "joint.vectors" in model.state
        else ""
    )
    yield f"The model is {model.method}. {how}: known classes pay a penalty of {model.penalty:g}{names}."
    if model.seen < len(model.class_names):
        yield "That balance suits samples of which half are of new classes. `predict --new-share` sets another."
    if thin := model.class_names[model.trained : model.seen]:
        yield f"These classes have few rows, which count as examples beside their descriptions: {some(thin, 10)}."


def estimate_title(estimate: Metrics) -> str:
    sizes = estimate["held_out_classes"]
    return f"Estimated accuracy (%), from {len(sizes)} groups of about {sizes[0]} held-out classes that chose nothing:"


def caveats(metrics: Metrics) -> Iterator[str]:
    if "no_estimate" in metrics and "h" not in metrics:
        yield f"There is no estimate of accuracy: {metrics['no_estimate']}."
    if (metrics.get("estimate") or {}).get("rough"):
        yield "These are too few classes for more than a rough estimate."
    if losing := [each["name"] for each in metrics.get("classes", []) if each["seen"] and each["accuracy"] < 50]:
        yield f"These known classes lose most of their own held-out rows: {some(losing, 10)}."


def score_lines(metrics: Metrics) -> Iterator[str]:
    return (f"  {meaning:<37}{metrics[name]:5.1f}" for name, meaning in MEANINGS.items() if name in metrics)


def class_lines(metrics: Metrics) -> Iterator[str]:
    if found := weakest(metrics, WEAKEST):
        yield "Weakest classes:"
        yield from (
            f"  {each['accuracy']:3.0f}%  {each['name']} ({'known' if each['seen'] else 'new'})" for each in found
        )
    if confusions := metrics["confusions"][:WEAKEST]:
        yield "Worst confusions:"
        yield from (f"  {share:3.0f}%  of {name} taken for {other}" for name, other, share in confusions)


def weakest(metrics: Metrics, count: int) -> list[Metrics]:
    return sorted(
        (each for each in metrics.get("classes", []) if each["accuracy"] < 100), key=lambda each: each["accuracy"]
    )[:count]


def advice(model: Predictor, metrics: Metrics) -> Iterator[str]:
    """What would help most, by what this model lacks."""
    if model.seen < len(model.class_names):
        if model.trust["pool"]:
            yield "Give `zerodiff adapt` the unlabelled samples that you want classified. It takes seconds."
        yield "Label three to five samples of each new class, and give those to `zerodiff adapt`."
    if confusions := metrics.get("confusions"):
        yield "Describe what tells {} from {}, the worst confusion.".format(*confusions[0])
    if metrics.get("defaults") or (metrics.get("estimate") or {}).get("rough"):
        yield "Add known classes. Twenty or more teach what descriptions mean, and give a firm estimate."
    if model.trained and model.summary["counts"].median() < FEW_ROWS:
        yield f"Add training samples: a typical class has fewer than {FEW_ROWS}."


def training_page(model: Predictor, metrics: Metrics) -> str:
    return render(
        "model.html",
        metrics=metrics,
        findings=[*choice_lines(model, metrics), *caveats(metrics)],
        meanings=MEANINGS,
        estimate_title=estimate_title,
        weakest=[(each["name"], each["seen"], each["accuracy"]) for each in weakest(metrics, 2 * WEAKEST)],
        advice=list(advice(model, metrics)),
    )
