"""Requests drawn from the service's own schema get the answers that it documents, and never a 500."""

import os
import subprocess
import sys
from pathlib import Path

from tests.samples import photo

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis(serve, tmp_path):
    served = serve()
    served.embedded.dataset("pets").put("a.png", photo(), "cat")
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.dataset" = "pets"\n'
        # Otherwise it finds its own token's id in the list, and revokes it.
        '"path.token_id" = "none"\n'
    )
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{served.url}/openapi.json",
        f"--checks={CHECKS}",
    ]
    command += [
        "--seed=1",
        "--max-examples=15",
        "--phases=examples,coverage,fuzzing",
        "--generation-database=none",
    ]
    command += ["--header", f"Authorization: Bearer {served.token}", "--request-timeout=120"]
    hooks = {"SCHEMATHESIS_HOOKS": "schema_hooks", "PYTHONPATH": str(Path(__file__).parent)}
    ran = subprocess.run(command, cwd=tmp_path, env=os.environ | hooks, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert served.request("GET", "/v1/status").status_code == 200
