"""`zerodiff data`: importing, checking and fetching data sets."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from zerodiff_sweep.cli.arguments import DATA_HELP, Commands, add_command, add_roles, roles_of

if TYPE_CHECKING:
    from zerodiff_core.data.dataset import Dataset


def add_commands(group: Commands) -> None:
    data = add_command(group, "data", "Work with data sets").add_subparsers(required=True, metavar="COMMAND")
    add_command(data, "check", "Sum up a data set, or list all its faults", check).add_argument("data", help=DATA_HELP)
    parser = add_command(data, "import", "Make a data set from a table, from texts or from images", import_data)
    samples = parser.add_mutually_exclusive_group(required=True)
    samples.add_argument("--features", type=Path, metavar="FILE", help="CSV, TSV, XLSX, Parquet or NumPy")
    samples.add_argument("--images", type=Path, metavar="DIR", help="a folder or zip, with a folder for each class")
    parser.add_argument(
        "--classes", required=True, metavar="FILE", help="CSV or XLSX; for images, also an xlsa17 folder"
    )
    parser.add_argument("--labels", type=Path, metavar="FILE", help="each sample's class, in a file of its own")
    add_roles(parser)
    parser.add_argument("--ignore", action="append", default=[], metavar="A,B", help="columns that are no features")
    parser.add_argument("--prompt", default="", metavar="TEXT", help="for images and texts, such as 'a photo of a {}.'")
    parser.add_argument("--text-model", default="", metavar="NAME", help="a sentence model, or its folder")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser = add_command(data, "fetch", "Download the public benchmark", fetch)
    parser.add_argument("name", choices=["xlsa17"])
    parser.add_argument("--out", type=Path, default=Path("data", "xlsa17"), metavar="DIR", help="default: data/xlsa17")
    parser.add_argument("--url", help="of a mirror")


def import_data(args: Namespace) -> None:
    from zerodiff_core.data import importing
    from zerodiff_core.data.store import write_imported
    from zerodiff_core.runtime.files import new_folder

    options = importing.ImportOptions(args.labels, roles_of(args), args.text_model, args.prompt)
    with new_folder(args.out) as draft:
        if args.images:
            data, notes = importing.from_images(args.images, args.classes, draft, options)
        else:
            data, notes = importing.from_table(args.features, args.classes, options)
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


def _summary(data: Dataset) -> list[str]:
    return [f"  {name:<10} {text}" for name, text in data.summary().items()]
