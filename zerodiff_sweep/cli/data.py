"""`zerodiff data`: importing, checking and fetching data sets."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from zerodiff_core.errors import InputError
from zerodiff_sweep.cli.arguments import DATA_HELP, Commands, add_command

if TYPE_CHECKING:
    from zerodiff_core.data.dataset import Dataset


def add_commands(group: Commands) -> None:
    data = add_command(group, "data", "Work with data sets").add_subparsers(required=True, metavar="COMMAND")
    add_command(data, "check", "Sum up a data set, or list all its faults", check).add_argument("data", help=DATA_HELP)
    parser = add_command(data, "import", "Make a data set from a table of features or from images", import_data)
    samples = parser.add_mutually_exclusive_group(required=True)
    samples.add_argument("--features", type=Path, metavar="FILE", help="CSV, TSV, XLSX, Parquet or NumPy")
    samples.add_argument("--images", type=Path, metavar="DIR", help="a folder or zip, with a folder for each class")
    parser.add_argument(
        "--classes", required=True, metavar="FILE", help="CSV or XLSX; for images, also an xlsa17 folder"
    )
    parser.add_argument("--labels", type=Path, metavar="FILE", help="each row's class, if the features have no label")
    parser.add_argument("--text-model", metavar="NAME", help="the sentence model for descriptions, or its folder")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser = add_command(data, "fetch", "Download the public benchmark", fetch)
    parser.add_argument("name", choices=["xlsa17"])
    parser.add_argument("--out", type=Path, default=Path("data", "xlsa17"), metavar="DIR", help="default: data/xlsa17")
    parser.add_argument("--url", help="of a mirror")


def import_data(args: Namespace) -> None:
    from zerodiff_core.data import importing
    from zerodiff_core.data.store import write_imported
    from zerodiff_core.data.tables.attributes import TEXT_MODEL
    from zerodiff_core.runtime.files import new_folder

    if args.images and args.labels:
        raise InputError("--labels goes with --features. An image's class is the name of its folder")
    with new_folder(args.out) as draft:
        if args.images:
            data, notes = importing.from_images(args.images, args.classes, draft, args.text_model or TEXT_MODEL)
        else:
            data, notes = importing.from_table(args.features, args.labels, args.classes, args.text_model or TEXT_MODEL)
        write_imported(data, draft)
    print(f"Imported into {args.out}", *_summary(data), *notes, sep="\n")


def fetch(args: Namespace) -> None:
    from zerodiff_core.data.fetch import fetch_xlsa17
    from zerodiff_core.data.xlsa import URL

    print("Give any of these as --data:", *fetch_xlsa17(args.url or URL, args.out), sep="\n  ")


def check(args: Namespace) -> None:
    from zerodiff_sweep.store.datasets import open_data

    data = open_data(args.data)
    print(f"{data.id}: no faults", *_summary(data), sep="\n")


def _summary(data: "Dataset") -> list[str]:
    return [f"  {name:<10} {text}" for name, text in data.summary().items()]
