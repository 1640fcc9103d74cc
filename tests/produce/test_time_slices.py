"""A slow rule shares the loop. The clock here moves only when a rule works."""

import asyncio

import pytest

from dqgate import pacing
from dqgate.plugin import NewRecord, Plugin, PluginConfig, Verdict
from dqgate.produce import chain
from dqgate.protocol.records import Records, write_records
from dqgate.rules.ruleset import Rule
from tests.support.judging import judge

SLOW, QUICK = b"s" * 1000, b"q" * 1000


class Clock:
    now = 0.0


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    Clock.now = 0.0
    for module in chain, pacing:
        monkeypatch.setattr(module, "monotonic", lambda: Clock.now)


class Costly(Plugin):
    """Takes 2 ms for each slow record."""

    def __init__(self):
        self.config, self.seen = PluginConfig(), []

    def judge(self, batch):
        self.seen.append(list(batch.offsets))
        Clock.now += 0.002 * sum(record.value == SLOW for record in batch.records)
        return Verdict()


class CostlyAfterWaiting(Costly):
    async def judge(self, batch):
        await asyncio.sleep(0)
        return super().judge(batch)


class OnlyWaits(Costly):
    async def judge(self, batch):
        def a_second_passes():
            Clock.now += 1

        asyncio.get_running_loop().call_soon(a_second_passes)
        await asyncio.sleep(0)
        return super().judge(batch)


async def turns(rules, values, requests=1):
    """The seconds that each turn of the loop takes, while the rules judge these values."""
    records = Records(
        bytes(write_records([NewRecord(value=v) for v in values], 0)[0]), len(values), 0
    )
    judging = asyncio.gather(*(judge(rules, "t", 0, records) for _ in range(requests)))
    seconds = []
    while not judging.done():
        before = Clock.now
        await asyncio.sleep(0)
        seconds.append(Clock.now - before)
    await judging
    return seconds


@pytest.mark.parametrize("plugin", [Costly, CostlyAfterWaiting])
async def test_a_rule_that_was_quick_and_turns_slow_keeps_the_loop_long_only_once(plugin):
    rule = Rule("r", "test", plugin())
    *others, longest = sorted(await turns([rule], [QUICK] * 3190 + [SLOW] * 900))
    assert longest < 0.07
    assert sum(seconds > 0.01 for seconds in others) <= 1
    assert [index for part in rule.plugin.seen for index in part] == list(range(4090))


async def test_a_batch_that_is_slow_from_its_start_is_found_out_early():
    rule = Rule("r", "test", Costly())
    await turns([rule], [QUICK] * 1000)
    assert max(await turns([rule], [SLOW] * 100)) < 0.015


async def test_many_rules_share_one_slice():
    rules = [Rule(str(number), "test", Costly()) for number in range(50)]
    assert max(await turns(rules, [SLOW] * 2)) < 0.01


async def test_many_slow_requests_take_one_slice_a_turn_after_their_first():
    _, *later = await turns([Rule("r", "test", Costly())], [SLOW] * 50, requests=20)
    assert max(later) < 0.01


@pytest.mark.parametrize("plugin", [Costly, OnlyWaits])
async def test_a_rule_that_takes_no_time_soon_gets_an_ordinary_batch_whole(plugin):
    rule = Rule("r", "test", plugin())
    for _ in range(2):
        await turns([rule], [b"q" * 100] * 50)
    assert rule.plugin.seen[-1] == list(range(50))
