"""This process's place in a distributed run, and the snapshot that all ranks share."""

import json
from collections import Counter
from dataclasses import replace

from torch import distributed

from corevault._backend import Backend
from corevault_engine.errors import Conflict
from corevault_engine.selection import Plan, Selection

_asked: Counter[str] = Counter()


def current() -> tuple[int, int] | None:
    """The rank and the number of ranks."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def agreed_plan(backend: Backend, selection: Selection, purpose: str) -> Plan:
    """The plan of whichever rank asked first. Unlike a collective, it waits for no rank that never asks."""
    plan = backend.plan(selection)
    if selection.snapshot is not None or not plan.images or not current():
        return plan
    question = f"corevault/{selection!r}/{purpose}"  # no location: ranks may reach one vault by several
    _asked[question] += 1
    store = distributed.distributed_c10d._get_default_store()
    proposal = json.dumps([plan.selection.snapshot, plan.images])
    snapshot, images = json.loads(store.compare_set(f"{question}/{_asked[question]}", "", proposal))
    if snapshot != plan.selection.snapshot:
        plan = backend.plan(replace(selection, snapshot=snapshot))
    if plan.images != images:
        raise Conflict(
            f"This rank finds {plan.images:,} images in {selection.dataset!r}, and another {images:,}. "
            "Connect all ranks to the same vault."
        )
    return plan
