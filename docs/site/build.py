"""Builds the manual as a site in `build/site`, and fails on a broken link or anchor. Run it with `make docs`.

The pages link to the README, the changelog and the examples, so those are copied beside them, in the repository's
layout. A link then works both on the site and wherever the repository is browsed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
PAGES = BUILD / "pages"
PUBLISHED = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "docs", "examples", "deploy", ":!docs/site"]


def copy_pages() -> None:
    """Git lists the files, so that an ignored one, such as an example's store or key, is never published."""
    shutil.rmtree(PAGES, ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *PUBLISHED]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (PAGES / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, PAGES / name)
    for page in PAGES.rglob("*.md"):
        page.write_text(re.sub(r"(?m)^\|.*", without_escaped_bars, page.read_text()))


def without_escaped_bars(row: re.Match[str]) -> str:
    """GitHub needs a backslash before a bar in a table's code, and the site would show that backslash."""
    return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])


def navigation(index: str) -> str:
    """Turns the headings and lists of the manual's index into the nested list that gives the site its menu."""
    lines, depth = ["- [Mendflow](README.md)", "- [Contents](docs/index.md)"], 0
    for line in index.splitlines():
        if heading := re.match(r"#(#+) (.+)", line):
            depth = len(heading[1])
            lines.append(f"{'    ' * (depth - 1)}- {heading[2]}")
        elif link := re.match(r"- \[(.+?)\]\((.+?)\)", line):
            page = (ROOT / "docs" / link[2]).resolve().relative_to(ROOT.resolve())
            lines.append(f"{'    ' * depth}- [{link[1]}]({page})")
    return "\n".join(lines)


if __name__ == "__main__":
    copy_pages()
    (PAGES / "SUMMARY.md").write_text(navigation((ROOT / "docs/index.md").read_text()))
    config = shutil.copy(ROOT / "docs/site/zensical.toml", BUILD)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for zensical and ruff
    sys.exit(subprocess.call(["zensical", "build", "--strict", "--clean", "--config-file", config]))
