"""What the commands' parsers share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from zerodiff_core.schema import leaves
from zerodiff_sweep.study.options import Options

if TYPE_CHECKING:
    from zerodiff_core.data.tables.columns import Roles

DATA_HELP = "`digits`, a folder or s3://bucket/folder, with :SEMANTICS if it is not att"
Commands = Any  # argparse's group of subcommands has no public type


def add_command(group: Commands, name: str, text: str, command: Any = None) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = group.add_parser(name, help=text, description=text)
    parser.set_defaults(command=command)
    return parser


def at_least(low: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}")
        return int(text)

    return number


def add_recipe(parser: argparse.ArgumentParser, *options: str) -> None:
    parser.add_argument("--preset", help="fast (the default), paper or authors")
    parser.add_argument(
        "--set", action="append", default=[], type=_assignment, metavar="KEY=VALUE", help="fix a setting"
    )
    for name in options:
        field = leaves(Options)[name]
        text = f"{field.metadata['doc']} (default: {str(field.default).lower()})"
        alone: Any = {"nargs": "?", "const": "true"} if field.default is False else {}
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=name.upper(), help=text, **alone)


def add_roles(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label-column", default="", metavar="NAME", help="if it is not called label")
    parser.add_argument("--id-column", default="", metavar="NAME", help="if it is not called id")


def roles_of(args: argparse.Namespace) -> Roles:
    from zerodiff_core.data.tables.columns import Roles

    ignored = [name.strip() for names in getattr(args, "ignore", []) for name in names.split(",")]
    return Roles(args.label_column, args.id_column, ignored)


def spec_keys(args: argparse.Namespace) -> dict[str, Any]:
    """The parts of a spec that the command line sets."""
    keys = ["data", "methods", "ratios", "preset", *leaves(Options)]
    return {key: value for key in keys if (value := getattr(args, key, None)) is not None} | {"set": dict(args.set)}


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not key=value")
    return key.strip(), value
