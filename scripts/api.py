"""Compares the public API, as `cargo doc` shows it, with its snapshot.

    api.py DOC_FOLDER SNAPSHOT

With UPDATE_API=1 it writes the snapshot instead. It reads rustdoc's pages because its JSON is
unstable, and also leaves out the types that are re-exported from the internal crates.
"""

import difflib
import html
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

HEADING = "# The public API of the {} crate. `UPDATE_API=1 scripts/test api` writes this file."
# These follow from other items, or from the standard library.
DERIVED_SECTIONS = ("deref-methods", "blanket-implementations", "variants")
# Only the name of these is recorded: the rest is the `half` crate's, or stands under another name.
REEXPORTED = re.compile(r"b?f16$|prelude::")
# The compiler's other marker traits come and go with its version.
AUTO_TRAIT = re.compile(r"\b(Send|Sync) for ")

SECTION = re.compile(r'<h2 id="([^"]+)" class="[^"]*section-header')
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.S)
MEMBER = re.compile(
    r'<section id="([^"]+)" class="([^"]+)">.*?class="code-header">(.*?)</h\d', re.S
)
REEXPORT = re.compile(r"<code>(pub use .*?)</code>", re.S)


def plain(markup: str) -> str:
    """The text of some markup, on one line wherever rustdoc broke it."""
    markup = re.sub(r"<summary.*?</summary>|ⓘ", "", markup)
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</?div[^>]*>", " ", markup)))
    text = " ".join(text.split()).replace("( ", "(").replace(", )", ")")
    return text.removesuffix(",")


def declaration(page: str, is_trait: bool) -> Iterator[str]:
    """An item's heading, and then its variants or public fields."""
    for markup in DECLARATION.findall(page):
        heading, _, body = markup.partition("{")
        yield plain(heading)
        if not is_trait:
            lines = (plain(line) for line in body.rpartition("}")[0].splitlines())
            yield from (f"    {line}" for line in lines if line)


def members(page: str) -> Iterator[str]:
    """An item's methods and constants, and the traits that it implements."""
    _, *parts = SECTION.split(page)
    for section, body in zip(parts[::2], parts[1::2], strict=True):
        if section.startswith(DERIVED_SECTIONS):
            continue
        owner = ""
        for anchor, classes, markup in MEMBER.findall(body):
            text = plain(markup)
            if anchor.startswith("impl-"):
                owner = text
                is_marker = section.startswith("synthetic") or "StructuralPartialEq" in text
                if " for " in text and (not is_marker or AUTO_TRAIT.search(text)):
                    yield text
            elif "trait-impl" not in classes:
                yield f"{text}; // required" if section.startswith("required") else text
            elif text.startswith("type "):
                yield f"{owner} {{ {text} }}"


def describe(folder: Path) -> list[str]:
    lines = [HEADING.format(folder.name)]
    listed = re.findall(r'<li><a href="([^"#]+\.html)">([\w:]+)</a>', read(folder / "all.html"))
    for link, name in sorted(listed, key=lambda item: (item[1].count(":"), item[1], item[0])):
        page = read(folder / link)
        own = list(declaration(page, is_trait=Path(link).name.startswith("trait.")))
        if not own:
            sys.exit(f"error: {link} has no declaration; mend {__file__} for this rustdoc")
        if REEXPORTED.match(name):
            lines += ["", f"# {folder.name}::{name}"]
            continue
        found = set(members(page))
        # An impl with an associated type stands once.
        found -= {member.partition(" { type")[0] for member in found if " { type" in member}
        lines += ["", f"# {folder.name}::{name}", *own]
        lines += [f"    {member}" for member in sorted(found)]
    for index in sorted(folder.glob("*/index.html")):
        if reexports := sorted(plain(markup) for markup in REEXPORT.findall(read(index))):
            lines += ["", f"# {folder.name}::{index.parent.name}", *reexports]
    return lines


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def main() -> None:
    folder, snapshot = map(Path, sys.argv[1:])
    now = describe(folder)
    if os.environ.get("UPDATE_API") == "1":
        snapshot.write_text("\n".join(now) + "\n", encoding="utf-8")
    before = read(snapshot).splitlines()
    if now != before:
        print(*difflib.unified_diff(before, now, str(snapshot), "now", lineterm=""), sep="\n")
        sys.exit(
            "error: the public API has changed. A line that goes breaks users, and one that comes "
            "must stay for good.\nIf that is meant, run: UPDATE_API=1 scripts/test api"
        )


if __name__ == "__main__":
    main()
