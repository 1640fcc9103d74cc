"""A plugin that is replaced in the middle of a real request."""

import asyncio

from dqgate.config.settings import Settings
from dqgate.plugin import Reason, Verdict, Violation
from dqgate.server import Gateway
from tests.support.kafka import unique
from tests.support.ports import HOST, PortBlock
from tests.support.probe import Probe, eventually, installed_probe, probe, write  # noqa: F401
from tests.support.raw import RawClient, batch


async def test_a_replaced_plugin_finishes_its_request_and_is_then_closed(
    kafka, tmp_path, monkeypatch, request
):
    judging, release = [], asyncio.Event()

    async def judge_slowly(plugin, _):
        judging.append(plugin)
        await release.wait()
        return Verdict([Violation(0, [Reason("the first")])])

    monkeypatch.setattr(Probe, "judge", judge_slowly)
    topic, block = kafka.create_topic(), PortBlock()
    request.addfinalizer(block.release)
    file = write(tmp_path / "rules.json", probe(action="BLOCK_ONLY_INVALID_RECORDS"))
    settings = Settings(
        bootstrap=kafka.bootstrap,
        plugins=[file],
        port=block.first,
        http_port=block.ports[-1],
        audit_log=tmp_path / "audit.jsonl",
        rules_topic=unique("_rules"),
        journal={"topic": unique("_journal")},
    )
    async with Gateway(settings) as gateway:
        with await asyncio.to_thread(RawClient.to_leader, f"{HOST}:{block.first}", topic) as client:
            producer_id = await asyncio.to_thread(client.new_producer_id)
            records = batch([b"1", b"2"], producer_id=producer_id, epoch=0, sequence=0)
            answer = asyncio.create_task(asyncio.to_thread(client.produce, topic, records))
            await eventually(lambda: judging)
            write(file)
            await gateway.reload()
            await gateway._rules._lifetimes.close_unused()
            assert not judging[0].closed

            release.set()
            assert (await answer).error_code == 0
            await eventually(lambda: judging[0].closed)
    assert kafka.values(topic) == [b"2"]
