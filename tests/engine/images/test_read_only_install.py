import os
import shutil
import subprocess
import sys
from pathlib import Path

import corevault_engine


def test_images_are_examined_with_nowhere_to_cache(tmp_path):
    copy, blocked = tmp_path / "corevault_engine", tmp_path / "corevault_engine/images/__pycache__"
    shutil.copytree(
        Path(corevault_engine.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    blocked.touch()  # a file in the way stops even root
    script = """
from corevault_engine.images import pictures
from skimage import data
print(pictures.__file__, pictures.examine("a", data.chelsea()).photograph is not None)
"""
    settings = {"PATH": os.environ["PATH"], "HOME": str(blocked)}
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=settings, capture_output=True, text=True
    )
    assert ran.stdout.split() == [str(copy / "images/pictures.py"), "True"], ran.stderr
