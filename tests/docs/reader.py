"""Someone who follows a page from top to bottom, in one shell and one Python session."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from corevault.cli.main import run
from tests.docs.manual import ROOT, RUN, blocks
from tests.samples import photo, write_folder
from tests.servers import free_port, program

# Of several sizes, as a reader's are.
PHOTOS = {
    f"{kind}/{number}.png": photo(number, 64 + 16 * number, 96)
    for kind in ("cat", "train/cat", "val/dog")
    for number in (1, 2)
}
SHELL_SYNTAX = re.compile(r"[$|&<>]")


class Reader(ExitStack):
    """Works in the current folder, which becomes its home and gets the README's `photos` and `photo.png`."""

    def __init__(self):
        super().__init__()
        self.home, self.port, self.names = Path.cwd(), free_port(), {}
        self.places = {"127.0.0.1:8000": f"127.0.0.1:{self.port}", "/mnt/": f"{self.home}/mnt/"}
        self.printed = {}  # by statement, for those that the shell ran
        write_folder(self.home / "photos", PHOTOS)
        write_folder(self.home, {"photo.png": photo(), ".curlrc": 'fail\nnoproxy = "*"\n'})
        path = os.pathsep.join([str(self.home / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.variables = os.environ | {"PATH": path, "HOME": str(self.home), "CURL_HOME": str(self.home)}

    def make_vault(self, options=""):
        """The one that the README leaves."""
        self.type(f"corevault init vault {options}")
        self.type("export COREVAULT_VAULT=vault")
        self.type("corevault put photos pets")

    def follow(self, page, before=None):
        """`before` maps words of a statement to a function that makes the situation that it is for."""
        waiting = dict(before or {})
        for block in blocks(page, *RUN):
            if block.language == "python":
                with mock.patch.dict(os.environ, self.variables):
                    exec(compile(self._localized(block.text), page, "exec"), self.names)
                continue
            for statement in block.statements:
                for words in [words for words in waiting if words in statement]:
                    waiting.pop(words)()
                self.type(statement)
        assert not waiting

    def type(self, statement):
        print("$", statement)
        statement = self._localized(statement)
        words = shlex.split(statement, comments=True)
        plain = not any(SHELL_SYNTAX.search(word) for word in words)
        if words[:2] == ["corevault", "serve"] and words[-1] == "&":
            self._serve(words[:-1])
        elif plain and words[0] == "corevault":
            code = self._corevault(words[1:])
            if (words[1], code) == ("audit", 4):  # one audit in 1,000 is a false alarm
                code = self._corevault(words[1:])
            assert code == 0, statement
        elif plain and words[0] == "python":
            with mock.patch.dict(os.environ, self.variables), mock.patch.object(sys, "argv", words[1:]):
                runpy.run_path(str(ROOT / words[1]), run_name="__main__")
        else:
            self._bash(statement)

    def _localized(self, text):
        for place, local in self.places.items():
            text = text.replace(place, local)
        assert all(host.startswith("127.") for host in re.findall(r"://(?:\w+@)?([^/]+)", text)), text
        return text

    def _corevault(self, arguments):
        """In this process, which has its libraries loaded."""
        with mock.patch.dict(os.environ, self.variables):
            try:
                run(arguments)
            except SystemExit as exit:
                return exit.code or 0

    def _serve(self, words):
        service = subprocess.Popen([*words, "--port", str(self.port)], env=self.variables)
        self.callback(service.wait)
        self.callback(service.kill)

    def _bash(self, statement):
        """Variables and functions are exported, and so reach the next statement."""
        for name in re.findall(r"\b(curl|jq)\b", statement):
            program(name)
        saved = self.home / ".variables"
        script = f"{statement}\nenv -0 > {shlex.quote(str(saved))}"
        command = ["bash", "-aeuo", "pipefail", "-c", script]
        done = subprocess.run(command, env=self.variables, stdout=subprocess.PIPE, text=True, check=True)
        self.printed[statement] = done.stdout
        self.variables = dict(entry.split("=", 1) for entry in saved.read_text().split("\0")[:-1])
