import subprocess
import sys
from pathlib import Path

CASES = """
import pytest
from corevault_engine.audit import run
from corevault_engine.audit.report import Examination, Finding
from tests.chance import redrawn_after_a_faint_alarm as pytestmark

DRAWS = {"chance": [1e-4, 0.5], "leak": [1e-4, 1e-4, 0.5], "plain leak": [1e-20, 0.5]}
run.examine = lambda p: Examination([Finding("NMI", "", p, leak=p < 1e-3)], None, None, [])

@pytest.mark.parametrize("case", DRAWS)
def test_audit(case):
    assert not run.examine(DRAWS[case].pop(0)).findings[0].leak
"""


def test_only_an_alarm_that_is_faint_and_does_not_repeat_is_forgiven(tmp_path):
    (tmp_path / "test_cases.py").write_text(CASES)
    command = [sys.executable, "-m", "pytest", "-p", "tests.chance", "-rp", "--tb=no", tmp_path]
    out = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    assert "2 failed, 1 passed, 2 rerun" in out
    assert "test_audit[chance]" in out
