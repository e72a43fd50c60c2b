"""Sealed bytes cannot be seeded, and an audit of sound ones raises a false alarm now and then.

A test with these marks runs once more, on fresh bytes, if it fails after an alarm that chance could explain.
A real leak raises the alarm again, and no other failure gets a second run.
"""

import pytest

FAINT_P = 1e-9  # permutation tests never get below it


class FaintAlarm(Exception):
    pass


redrawn_after_a_faint_alarm = [
    pytest.mark.usefixtures("faint_alarms"),
    pytest.mark.flaky(reruns=1, only_rerun=FaintAlarm.__name__),
]


@pytest.fixture
def faint_alarms(monkeypatch):
    from corevault_engine.audit import run

    examine, alarms = run.examine, []

    def watched(*arguments):
        found = examine(*arguments)
        alarms.extend(finding for finding in found.findings if finding.leak and finding.p > FAINT_P)
        return found

    monkeypatch.setattr(run, "examine", watched)
    return alarms


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Exception as failure:
        if alarms := item.funcargs.get("faint_alarms"):
            raise FaintAlarm(alarms) from failure
        raise
