"""Makes docs/options.md from the options' declarations: `python -m tests.manual.options_page`."""

from pathlib import Path

from shardmill.options import BuildOptions
from shardmill.options.declare import flag

PAGE = Path(__file__).parents[2] / "docs" / "options.md"

_START = """\
# Options of a build

<!-- Made by `python -m tests.manual.options_page`. Change the declarations, and run that. -->

Each is a flag of `shardmill build`. With `_` for `-`, it is also a key of a job file and an
argument of `shardmill.build`. Those marked * may be repeated.
"""
_EXPLAINED_IN = {
    "image": "images.md",
    "splits": "building.md#classes",
    "source": "sources.md",
    "choice": "choosing.md",
    "step": "steps.md",
    "shards": "building.md#shards",
    "gates": "scheduling.md",
    "transform": "transform.md",
    "run": "scheduling.md",
}


def options_page():
    lines = [_START]
    for name, group in BuildOptions.groups().items():
        title = group.title if "." in group.title else group.title.capitalize()
        lines += [f"## [{title}]({_EXPLAINED_IN[name]})\n", "| Option | Meaning |", "|---|---|"]
        for option, declared in group.declarations().items():
            usage = f"{flag(option)} {declared.metavar or ''}".strip()
            cells = f"`{usage}`{'*' * declared.repeatable}", declared.help.replace("*", r"\*")
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(options_page())
