"""The manual's pages, and the fenced blocks in them. A block's language says what the tests do with it."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

RUN = ("sh", "python")
NOT_RUN = ("console", "")  # installs and benchmarks, which test_references.py holds them to
DATA = ("csv", "json", "text")


class Block(NamedTuple):
    language: str
    text: str

    @property
    def statements(self):
        """A shell statement starts in the first column, and takes in its loop and its quotes."""
        found = [""]
        for line in self.text.replace("\\\n", "").splitlines():
            if line[:1].strip() and not line.startswith("done") and found[-1].count('"') % 2 == 0:
                found.append("")
            found[-1] += line + "\n"
        return [statement.strip() for statement in found if statement.strip()]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)
    return [Block(*block) for block in found if not languages or block[0] in languages]
