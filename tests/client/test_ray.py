"""Ray listens on every interface, so its tests run in namespaces with only loopback, which die with them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
LOOPBACK_UP = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]
ROOT = Path(__file__).parents[2]


def run_isolated(test_file):
    probe = subprocess.run(["env", *ISOLATED, *LOOPBACK_UP, "true"], capture_output=True, text=True)
    if probe.returncode:
        reason = f"There is no network namespace to run Ray in: {probe.stderr.strip()}"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    command = [sys.executable, "-m", "pytest", "--tb=short", "-p", "no:cacheprovider", test_file]
    ran = subprocess.run([*ISOLATED, *LOOPBACK_UP, *command], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_on_a_cluster_of_two_nodes():
    run_isolated("tests/client/on_ray.py")
