import subprocess
import sys
import zipfile
from pathlib import Path

import corevault
from corevault_engine import errors

ROOT = Path(__file__).parents[2]


def test_the_public_names():
    public = {name for name in vars(corevault) if name[0].isupper() and name != "ModuleType"}
    assert set(corevault.__all__) == public | {"connect", "create", "recover"}
    kinds = {
        name for name, kind in vars(errors).items() if isinstance(kind, type) and issubclass(kind, Exception)
    }
    assert kinds <= public
    assert all(issubclass(getattr(corevault, name), corevault.Error) for name in kinds)


def test_the_wheel_holds_every_file_of_the_three_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = set(wheel.namelist())
    sources = {
        str(path.relative_to(ROOT / top))
        for top in ("client", "engine", "services")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in shipped if ".dist-info/" not in name} == sources
    assert "corevault/py.typed" in shipped
    assert any(name.endswith("licenses/LICENSE") for name in shipped)


def test_the_remote_sdk_runs_without_pyeclib(serve):
    served = serve()
    script = f"""
import sys
sys.modules["pyeclib"] = sys.modules["fastapi"] = None
import corevault
from tests.samples import photo, psnr
pets = corevault.connect({served.url!r}, token={served.token!r}).dataset("pets")
pets.put_many([("a", photo())])
print(psnr(photo(), next(pets.scan()).pixels) >= 40)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True).stdout == b"True\n"
