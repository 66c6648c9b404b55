"""A stored cohort's protocol, and the default settings of its schedules, worked out once for each run and protocol."""

import hashlib
from functools import lru_cache

import pandas as pd

from engine.analysis.base import TimeUnit
from engine.schedules.cohort import Rehearsal, default_planning
from engine.schedules.policies import Planning
from engine.schedules.protocols import SETTING, Protocol, read_protocol
from engine.store.cached import fitted_cohort, run_of
from engine.store.database import Store
from engine.store.frames import load_frames, save_frames
from engine.store.settings import load_setting


def protocol_of(store: Store, cohort: str, unit: TimeUnit) -> Protocol | None:
    return read_protocol(load_setting(store, cohort, SETTING), unit)


def planning_of(store: Store, run_id: str, protocol: Protocol) -> Planning:
    """The horizon and trade-off come from the people whom the run was fitted to, so new extracts do not move them."""
    return _planning(store, run_id, protocol.model_dump_json())


def rehearsal_of(store: Store, run_id: str, planning: Planning) -> Rehearsal:
    """The run's own cohort, ready for policies with any trade-off and longest gap."""
    fixed = planning.model_copy(update={"trade_off": 1.0, "longest_gap": planning.horizon})
    return _rehearsal(store, store.generation(), run_id, fixed.model_dump_json())


@lru_cache(maxsize=64)
def _planning(store: Store, run_id: str, protocol: str) -> Planning:
    owner, name = f"{run_id}/planning", hashlib.sha256(protocol.encode()).hexdigest()
    if (saved := load_frames(store, owner).get(name)) is not None:
        return Planning.model_validate_json(saved["planning"].item())
    run = run_of(store, run_id)
    planning = default_planning(run.fit, fitted_cohort(store, run), Protocol.model_validate_json(protocol))
    save_frames(store, owner, {name: pd.DataFrame({"planning": [planning.model_dump_json()]})})
    return planning


@lru_cache(maxsize=4)
def _rehearsal(store: Store, generation: int, run_id: str, planning: str) -> Rehearsal:
    run = run_of(store, run_id)
    return Rehearsal.of(run.fit, fitted_cohort(store, run), Planning.model_validate_json(planning))  # type: ignore[arg-type]
