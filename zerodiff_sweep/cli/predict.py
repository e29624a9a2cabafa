"""The commands that use a stored model."""

import os
from argparse import Namespace
from pathlib import Path

from zerodiff_sweep.cli.arguments import Commands, add_command, at_least


def add_commands(group: Commands) -> None:
    parser = add_command(group, "predict", "Classify a table of features, or images", predict)
    parser.add_argument("model", type=Path, help="a model's folder")
    parser.add_argument("samples", type=Path, help="CSV, TSV, XLSX, Parquet or NumPy; or an image, a folder or a zip")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.csv")
    parser.add_argument("--classes", type=Path, metavar="FILE", help="classes to add, or to describe anew")
    parser.add_argument("--among", choices=["all", "unseen"], default="all", help="the classes to choose from")
    parser.add_argument("--top", type=at_least(1), default=1, metavar="K", help="answers for each row")
    parser.add_argument("--method", default="", metavar="FILE.py", help="the plug-in that made it, if it asks")


def predict(args: Namespace) -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds on to what it has freed
    from zerodiff_core.inference.predictions import write_predictions
    from zerodiff_core.predictor import Predictor

    model = Predictor.load(args.model, args.method)
    notes = [] if model.temperatures else ["This model has format 1, so its probabilities are not calibrated."]
    if args.classes:
        from zerodiff_core.inference.new_classes import with_classes

        model, more = with_classes(model, args.classes)
        notes += more
    count = write_predictions(model, args.samples, args.out, args.among, args.top)
    print(*notes, f"{count:,} rows, among {len(model.names(args.among)):,} classes: {args.out}", sep="\n")
