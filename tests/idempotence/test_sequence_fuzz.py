"""Nothing acknowledged is lost, doubled or reordered, over thousands of simulated schedules."""

import asyncio
import itertools
import math
import os
from collections import Counter

import pytest
import uvloop

from dqgate import pacing
from dqgate.idempotence import producers
from dqgate.produce import chain, outcomes
from tests.idempotence.simulation.client import BrokenPromise
from tests.idempotence.simulation.world import World

SCHEDULES = 100_000 if os.environ.get("HYPOTHESIS_PROFILE") == "fuzz" else 2000
SHARD = min(SCHEDULES, 5000)
"""Each test runs this many, so that several processes can share them."""
RARE = [
    8353,  # A producer that the broker doesn't know, behind a batch wholly dropped elsewhere.
    66847,  # A journal write times out and lands, and another gateway acts on it.
]
RARE_RESTLESS = [
    *(1085, 2535),  # A late journal write competes with a newer one.
    *(8885, 10204, 11105),  # A connection that the client has left gets a failed batch through.
    *(18041, 21584, 25096),  # A failed batch is wholly dropped, and the next one was refused.
    17567,  # A batch comes again on an older connection.
    16466,  # A batch that was built anew takes back no decision.
]
STALE_CONNECTION = {"restless": [5404], "restless roams": [9038]}
"""Schedules that end in a wrong error 45: see "A gateway that stalls" in docs/guarantees.md."""
HABITS = {
    # A rejection behind a batch that timed out; a new batch before the renumbered ones.
    "overtakes": [123, 140, 204, 210, 225, 332],
    # A failure that was settled through another gateway; a wholly dropped batch at the wrap.
    "roams": [7, 14, 625, 2158, 4325],
    "overtakes roams": [976, 2357, 12879],
    "restless roams": [172, 1724, 1976, 2455, 4760, 5673, 16814, 19664],
}
"""Options of `World`, each with its rare schedules."""


@pytest.fixture(autouse=True)
def repeatable_and_quiet(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(producers, "time", lambda: next(ticks))
    monkeypatch.setattr(chain, "SLICE_S", math.inf)
    monkeypatch.setattr(pacing, "SLICE_S", math.inf)
    monkeypatch.setattr(outcomes._limited_log, "error", lambda *_, **__: None)


def broken_promises(seeds, happened, **options):
    async def run_all():
        broken = {}
        for seed in seeds:
            world = World(seed, **options)
            try:
                await world.run()
            except BrokenPromise as error:
                broken[seed] = str(error)
            happened.update(world.happened)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
        return broken

    return uvloop.run(run_all())


def known_gaps(habits, seeds):
    return [seed for seed in STALE_CONNECTION.get(habits, ()) if seed in seeds]


@pytest.mark.parametrize("first", range(0, SCHEDULES, SHARD))
def test_every_schedule_keeps_the_promise(first):
    happened = Counter()
    assert broken_promises([*range(first, first + SHARD), *RARE], happened) == {}
    faults = ["admitted at once", "_cut", "_crash", "_change_rule"]
    faults += (f"error {code}" for code in (6, 7, 10, 45, 87))
    waits = ("probe", "registry", "letters", "append", "read", "describe")
    faults += (f"{wait} failed" for wait in waits)
    assert [fault for fault in faults if happened[fault] < 100] == []


@pytest.mark.parametrize("first", range(0, SCHEDULES // 5, SHARD))
def test_a_client_that_keeps_leaving_gateways_with_a_failing_journal_loses_nothing(first):
    seeds = [*range(first, first + min(SHARD, SCHEDULES // 5)), *RARE_RESTLESS]
    assert list(broken_promises(seeds, Counter(), restless=True)) == known_gaps("restless", seeds)


@pytest.mark.parametrize("first", range(0, SCHEDULES // 5, SHARD))
@pytest.mark.parametrize("habits", HABITS)
def test_a_client_that_sends_past_an_error_or_returns_to_a_broker_loses_nothing(habits, first):
    seeds, happened = (
        [*range(first, first + min(SHARD, SCHEDULES // 5)), *HABITS[habits]],
        Counter(),
    )
    broken = broken_promises(seeds, happened, **dict.fromkeys(habits.split(), True))
    assert list(broken) == known_gaps(habits, seeds)
    assert (happened["returned"] > 100) == ("roams" in habits)


@pytest.mark.parametrize(("habits", "seeds"), STALE_CONNECTION.items())
def test_a_stale_connection_can_still_cause_a_sequence_error(habits, seeds):
    broken = broken_promises(seeds, Counter(), **dict.fromkeys(habits.split(), True))
    assert [problem[:29] for problem in broken.values()] == ["error 45 for the oldest batch"]


def test_without_the_journal_records_are_lost_or_duplicated():
    problems = " ".join(broken_promises(range(200), Counter(), journal_is_on=False).values())
    assert "duplicated" in problems
    assert "error 45" in problems
