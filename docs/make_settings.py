"""Prints docs/settings.md from the settings' own declarations. A test checks that the page is current."""

from collections import defaultdict
from typing import get_args, get_origin

from zerodiff_core.methods import BASELINES, METHODS, find_method
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.schema import leaves
from zerodiff_core.stages.settings import ModelSettings
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.variant import shown

FIELDS = {method: leaves(find_method(method).schema) for method in METHODS}
VALUES = Recipe.of("zerodiff++", "fast", "", {}, {}, takes="images").settings
OWN = Recipe.of("zerodiff", "fast", "", {}, {}, takes="images").settings


def meaning(field):
    if get_origin(field.type) is tuple:
        return f"{field.metadata['doc']}. Any of " + ", ".join(f"`{x}`" for x in get_args(get_args(field.type)[0]))
    choices = " / ".join(f"`{x}`" for x in get_args(field.type))
    return field.metadata["doc"] + f". {choices}" * bool(choices)


def both(name):
    return "; ".join(dict.fromkeys(shown(OWN[f"{stage}.{name}"]) for stage in ("drg", "dfg")))


def section(title, text, header, rows):
    lines = [f"| {' | '.join(row)} |" for row in ([*header, ""], ["---"] * 3, *rows)]
    return "\n".join([*[f"## {title}\n"] * bool(title), text, "", *lines, ""])


def page():
    fields, common = FIELDS["zerodiff"], leaves(ModelSettings)
    shared = [name for name in fields if name in FIELDS["zla"]]
    paired = [name[4:] for name in fields if name.startswith("drg.")]
    single = [name for name in fields if name not in shared and name[4:] not in paired]
    baselines = defaultdict(list)
    for method in BASELINES:
        for name, field in FIELDS[method].items():
            if name not in shared and name.removeprefix("model.") not in common:
                baselines[f"`{name}`", meaning(field)].append(method)
    sections = [
        "# Settings\n\n`python docs/make_settings.py > docs/settings.md` makes this page.\n",
        section(
            "Options of a sweep",
            "Each is a flag, and with underscores a key of a [study](studies.md#your-own-study).",
            ["Option", "Default"],
            [(f"`--{name.replace('_', '-')}`", shown(f.default), meaning(f)) for name, f in leaves(Options).items()],
        ),
        section(
            "Shared settings",
            "Fix one with `--set key=value`. It goes to each method of the study that has it.",
            ["Setting", "`fast`"],
            [(f"`{name}`", shown(OWN[name]), meaning(fields[name])) for name in shared],
        ),
        section(
            "",
            "Every trained network has these, under `drg.` and `dfg.` in ZeroDiff, and under `model.` elsewhere.",
            ["Setting", "DRG; DFG"],
            [(f"`{name}`", both(name), meaning(field)) for name, field in common.items()],
        ),
        section(
            "ZeroDiff",
            "[ZeroDiff](method.md) compares the presets.",
            ["Setting", "`fast`"],
            [(f"`drg.{n}`, `dfg.{n}`", both(n), meaning(fields[f"drg.{n}"])) for n in paired if n not in common]
            + [(f"`{name}`", shown(OWN[name]), meaning(fields[name])) for name in single],
        ),
        section(
            "ZeroDiff++",
            "It has ZeroDiff's settings, with `synthesis.steps` at 4, and these.",
            ["Setting", "`fast`"],
            [(f"`{n}`", shown(VALUES[n]), meaning(f)) for n, f in FIELDS["zerodiff++"].items() if n not in fields],
        ),
        section(
            "Baselines",
            "Their files in `zerodiff_core/methods/baselines/` have the values. `closed_form` also has `semantics.*`.",
            ["Setting", "Methods"],
            [(name, ", ".join(methods), text) for (name, text), methods in baselines.items()],
        ),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    print(page(), end="")
