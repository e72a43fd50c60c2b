"""Frozen bytes must decode to the same pixels on every CPU and in every release. Never regenerate them.

Each file in golden/ is named NAME.DIGEST.cores, after the SHA-256 of its pixels. They were coded from
scikit-image's astronaut (NASA, public domain) and from made-up images.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import corevault_engine
from corevault import codec
from tests.engine.codec import reference

GOLDEN = sorted(Path(__file__).with_name("golden").glob("*.cores"))
DIGESTS = [path.name.split(".")[1] for path in GOLDEN]
DECODE_ALL = """
import hashlib, pathlib, sys
from corevault_engine import codec
assert not {"tensorly", "scipy.linalg"} & set(sys.modules)
for path in sys.argv[1:]:
    print(hashlib.sha256(codec.decode(pathlib.Path(path).read_bytes())).hexdigest()[:16])
assert not codec.batches.encode_jobs.signatures
"""


@pytest.mark.parametrize("decode", [codec.decode, reference.decode], ids=["codec", "format"])
def test_golden_files_decode_to_their_pixels(decode):
    assert len(GOLDEN) >= 8
    assert [hashlib.sha256(decode(p.read_bytes()).tobytes()).hexdigest()[:16] for p in GOLDEN] == DIGESTS


def compilations(folder, **environment):
    """Decode the golden files in a new process, and count how often it says that it compiles."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment = inherited | {name: str(value) for name, value in environment.items()}
    command = [sys.executable, "-c", DECODE_ALL, *GOLDEN]
    ran = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.split()) == (0, DIGESTS), ran.stderr
    return ran.stderr.count("compiling")


@pytest.fixture
def install(tmp_path):
    """A copy of the engine beside which no cache can be written, even by root: a file is in the way."""
    copy = tmp_path / "corevault_engine"
    shutil.copytree(
        Path(corevault_engine.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "codec/__pycache__").touch()
    return tmp_path


def test_a_read_only_install_caches_for_the_user_until_any_source_changes(install):
    assert compilations(install, XDG_CACHE_HOME=install / "cache", HOME=install) == 1
    assert compilations(install, XDG_CACHE_HOME=install / "cache", HOME=install) == 0
    with (install / "corevault_engine/codec/transform.py").open("a") as callee:
        callee.write("# changed\n")
    assert compilations(install, XDG_CACHE_HOME=install / "cache", HOME=install) == 1


def test_a_damaged_cache_is_compiled_anew(tmp_path):
    compilations(tmp_path, NUMBA_CACHE_DIR=tmp_path)
    for cached in tmp_path.rglob("*.nbc"):
        cached.write_bytes(b"")
    assert [compilations(tmp_path, NUMBA_CACHE_DIR=tmp_path) for _ in range(2)] == [1, 0]


def test_a_generic_cpu_with_nowhere_to_cache_gives_the_same_pixels(install):
    blocked = install / "corevault_engine/codec/__pycache__"
    assert compilations(install, NUMBA_CPU_NAME="generic", XDG_CACHE_HOME=blocked, HOME=blocked) == 1
