"""Run a script, and `kill -9` it once a function returns. Usage: dying.py FUNCTION SCRIPT [ARGUMENT]..."""

import os
import pkgutil
import runpy
import signal
import sys
from unittest import mock

if __name__ == "__main__":
    _, target, *sys.argv = sys.argv
    original = pkgutil.resolve_name(target)

    def fatal(*arguments, **options):
        original(*arguments, **options)
        os.kill(os.getpid(), signal.SIGKILL)

    with mock.patch(target, fatal):
        runpy.run_path(sys.argv[0], run_name="__main__")
