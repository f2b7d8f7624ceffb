#!/usr/bin/env python3
"""reference.py BUILD OUT   Writes the manual's generated pages, from a build's man page and the public headers."""

import pathlib
import re
import sys
import textwrap

SOURCE = pathlib.Path(__file__).resolve().parents[1]
NOTICE = "<!-- scripts/reference.py writes this page. -->\n"


def plain(roff: str) -> str:
    return re.sub(r"\\&|\\f[BR]|\n\.br", "", roff).replace("\\-", "-").replace("\\e", "\\").replace("\n", " ").strip()


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False) + "\n"


def sentence(text: str) -> str:
    return re.sub(r"[*_<]", r"\\\g<0>", text) + ("" if text.endswith(".") else ".")


def commands(man_page: str) -> str:
    """An option that several commands share is described under the first."""
    page = f"{NOTICE}# Commands\n\n`ringside COMMAND --help` and `man ringside` have the same text.\n"
    first_use: dict[str, str] = {}
    for title, body, example in re.findall(r"^\.SH ([^\n]*)\n(.*?)\n\.PP\n(.*?)\n(?=\.SH)", man_page, re.M | re.S):
        description, *entries = body.split("\n.TP\n")
        if any(plain(entry).startswith("ringside ") for entry in entries):
            continue
        command = title.lower()
        page += f"\n## {command}\n\n" + wrapped(" ".join(sentence(plain(line)) for line in description.split("\n.br")))
        page += f"\n```text\n{plain(example).removeprefix('Example: ')}\n```\n\n"
        shared: dict[str, list[str]] = {}
        for entry in entries:
            tag, text = map(plain, entry.split("\n", 1))
            if tag.startswith("-h,"):
                continue
            if first_use.setdefault(entry, command) == command:
                page += wrapped(f"- `{tag}`: {sentence(text)}", "  ")
            else:
                shared.setdefault(first_use[entry], []).append(f"`{tag.split()[0]}`")
        for other, names in shared.items():
            page += wrapped(f"- As for `{other}`: {', '.join(names)}.", "  ")
    return page


def types() -> str:
    page = f"{NOTICE}# Types\n\nEach header documents its types and their members.\n\n"
    root = SOURCE / "include/ringside"
    for header in sorted(root.glob("*.hpp")) + sorted(root.glob("torch/*.hpp")):
        code = re.sub(r"namespace detail \{.*?\}  // namespace detail", "", header.read_text(), flags=re.S)
        names = re.findall(r"^(?:class|struct|enum class|using) (\w+)", code, re.M)
        if names:
            name = header.relative_to(root)
            page += wrapped(f"- [{name}](../../include/ringside/{name}): `{'`, `'.join(names)}`", "  ")
    return page


if len(sys.argv) != 3:
    sys.exit(__doc__)
build, out = map(pathlib.Path, sys.argv[1:])
(out / "commands.md").write_text(commands((build / "install/ringside.1").read_text()))
(out / "types.md").write_text(types())
