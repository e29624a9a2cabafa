"""The commands that use a stored model."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zerodiff_core.errors import InputError
from zerodiff_sweep.cli.arguments import Commands, add_command, add_roles, at_least, roles_of

if TYPE_CHECKING:
    from zerodiff_core.inference.inputs import Source
    from zerodiff_core.predictor import Predictor

SAMPLES_HELP = "CSV, TSV, XLSX, Parquet or NumPy; or an image, a folder or a zip"


def add_commands(group: Commands) -> None:
    def add_user(name: str, text: str, command: Any, samples: bool = True) -> ArgumentParser:
        parser = add_command(group, name, text, command)
        parser.add_argument("model", type=Path, help="a model's folder")
        if samples:
            parser.add_argument("samples", type=Path, help=SAMPLES_HELP)
            add_roles(parser)
        parser.add_argument("--classes", type=Path, metavar="FILE", help="classes to add, or to describe anew")
        parser.add_argument("--method", default="", metavar="FILE.py", help="the plug-in that made it, if it asks")
        return parser

    parser = add_user("predict", "Classify a table, texts or images", predict)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.csv")
    parser.add_argument("--among", choices=["all", "seen", "unseen"], default="all", help="the classes to choose from")
    parser.add_argument("--top", type=at_least(1), default=1, metavar="K", help="answers for each row")
    share = "the share of the samples that are of unseen classes (default: 0.5)"
    parser.add_argument("--new-share", type=float, default=0.5, metavar="P", help=share)
    adapting = add_user("adapt", "Improve a model with examples and unlabelled samples", adapt)
    adapting.add_argument("--out", required=True, type=Path, metavar="DIR", help="a folder for the new model")
    evaluating = add_user("evaluate", "Score a model on labelled samples", evaluate)
    evaluating.add_argument("--out", type=Path, metavar="FILE.json", help="for the scores, with those of each class")
    for parser in (adapting, evaluating):
        parser.add_argument("--labels", type=Path, metavar="FILE", help="each image's class, if folders do not say")
    parser = add_user("export", "Write a model of numeric features as ONNX", export, samples=False)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.onnx")


def predict(args: Namespace) -> None:
    model, source = _model(args), _source(args)
    from zerodiff_core.inference.predictions import Question, write_predictions

    count, unfamiliar = write_predictions(model, source, args.out, Question(args.among, args.top, args.new_share))
    if not model.temperatures:
        source.notes.append("This model has format 1, so its probabilities are not calibrated.")
    if unfamiliar:
        source.notes.append(f"{unfamiliar:,} rows are unlike every class, and are marked as unfamiliar.")
    print(*source.notes, f"{count:,} rows, among {len(model.names(args.among)):,} classes: {args.out}", sep="\n")


def adapt(args: Namespace) -> None:
    model, source = _model(args), _source(args)
    from zerodiff_core.inference.adapting import adapt_on
    from zerodiff_core.runtime.files import new_folder

    with new_folder(args.out) as draft:
        adapted, notes = adapt_on(model, source.labelled(model))
        adapted.save(draft)
    print(*source.notes, *notes, f"The new model is in {args.out}", sep="\n")


def evaluate(args: Namespace) -> None:
    model, source = _model(args), _source(args)
    from zerodiff_core.inference import evaluating
    from zerodiff_core.runtime.files import write_json
    from zerodiff_sweep.report.model_summary import class_lines, score_lines

    if args.out and (args.out.suffix.lower() != ".json" or (args.out.exists() and not _holds_scores(args.out))):
        raise InputError(f"give --out a new file whose name ends in .json, and not {args.out}")
    found = evaluating.evaluate(model, source)
    if args.out:
        write_json(args.out, found)
    if found["unlabelled"]:
        source.notes.append(f"{found['unlabelled']:,} samples have no label, and were left out.")
    title = f"Accuracy (%) on {found['rows']:,} samples, as a mean over classes:"
    print(*source.notes, title, *score_lines(found), *class_lines(found), sep="\n")


def export(args: Namespace) -> None:
    model = _model(args)
    from zerodiff_core.inference.export import export_onnx

    export_onnx(model, args.out)
    print(f"{args.out} takes `features`, float32 rows of {model.width:,}, and gives `label` and `probabilities`.")


def _model(args: Namespace) -> Predictor:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds on to what it has freed
    from zerodiff_core.predictor import Predictor

    model = Predictor.load(args.model, args.method)
    if args.classes:
        from zerodiff_core.inference.new_classes import with_classes

        model, notes = with_classes(model, args.classes)
        for note in notes:
            print(note)
    return model


def _source(args: Namespace) -> Source:
    from zerodiff_core.inference.inputs import Source

    return Source(args.samples, roles_of(args), getattr(args, "labels", None))


def _holds_scores(path: Path) -> bool:
    """As an earlier `evaluate` wrote them."""
    return path.is_file() and b'\n  "unlabelled": ' in path.read_bytes()[:1000]
