"""What follows a failed batch, in schedules that are too exact for the simulation to find."""

import asyncio
from collections import Counter

import pytest

from dqgate.idempotence.clients import ClientLibrary
from dqgate.idempotence.decisions import BatchMetadata
from dqgate.plugin import NewRecord, Unavailable
from dqgate.protocol.batches import BatchHeader, build
from tests.idempotence.simulation.broker import Broker
from tests.idempotence.simulation.gateway import Connection, Gateway

DROP, BLOCK = (2, "BLOCK_ONLY_INVALID_RECORDS"), (2, "BLOCK_WHOLE_BATCH")
VALID, INVALID = b"valid:9", b"invalid:0"
TRANSACTIONAL = 0x10


class Script:
    """A world in which every wait ends at once, unless the test makes it fail."""

    journal_is_on = True

    def __init__(self):
        self.journal, self.letters, self.happened = [], set(), Counter()
        self.broker, self.may_describe = Broker(most_records=9), True
        self._failing = ""

    def connect(self, rule, library=ClientLibrary.LIBRDKAFKA):
        """A connection to a new gateway."""
        return Connection(Gateway(self, rule), library)

    async def wait(self, gateway, what, effect):
        if what in self._failing.split():
            self.happened["failed waits"] += 1
            raise Unavailable("scripted")
        return effect() if what != "describe" or self.may_describe else None

    async def post(self, connection, sequence, *values, failing="", **header):
        self._failing = failing
        header = BatchHeader(producer_id=7, base_sequence=sequence, **{"epoch": 0, **header})
        connection.to_gateway.append(build([NewRecord(value=v) for v in values], header))
        connection.admit()
        for _ in range(30):
            await asyncio.sleep(0)
            connection.advance()

    async def send(self, connection, sequence, *values, error=0, **options):
        """The response. `error` is the broker's, which with 7 stores the batch all the same."""
        await self.post(connection, sequence, *values, **options)
        if connection.to_broker:
            batch = connection.to_broker.popleft()
            connection.from_broker.append((error in (0, 7) and self.broker.append(batch)) or error)
            connection.advance()
        return connection.to_client.popleft()


@pytest.fixture
def world():
    return Script()


async def test_records_that_were_dropped_dont_settle_others_that_reuse_their_numbers(world):
    client = world.connect(DROP, ClientLibrary.OTHER)
    assert await world.send(client, 0, b"first:9") == 0
    await world.post(client, 1, VALID)
    await world.post(client, 2, INVALID, INVALID)
    client.to_broker.clear()
    client.from_broker.append(87)
    client.advance()
    assert [client.to_client.popleft() for _ in range(2)] == [87, 45]

    assert await world.send(client, 1, b"second:9") == 0
    assert await world.send(client, 2, b"third:9", b"bad:0", failing="registry") == 19
    assert await world.send(client, 4, b"fourth:9") == 19
    assert await world.send(client, 2, b"third:9", b"bad:0") == 0
    assert await world.send(client, 4, b"fourth:9") == 0
    assert world.broker.values == [b"first:9", b"second:9", b"third:9", b"fourth:9"]
    assert b"bad:0" in world.letters


async def test_a_dropped_batch_doesnt_vouch_for_one_that_only_the_leader_has(world):
    """librdkafka would take the batch that timed out as delivered, and not send it again."""
    client = world.connect(DROP)
    assert await world.send(client, 0, VALID, error=7) == 7
    assert await world.send(client, 1, INVALID) == 19
    assert await world.send(client, 0, VALID, error=7) == 7
    assert await world.send(client, 1, INVALID) == 19
    assert [await world.send(client, 0, VALID), await world.send(client, 1, INVALID)] == [0, 0]


async def test_a_client_that_skips_a_refused_batch_is_told_of_the_gap(world):
    client, options = world.connect(BLOCK), {"attributes": TRANSACTIONAL}
    assert await world.send(client, 0, VALID, **options) == 0
    assert await world.send(client, 1, INVALID, failing="letters", **options) == 19
    assert await world.send(client, 2, VALID, **options) == 19
    assert await world.send(client, 1, INVALID, **options) == 44
    assert [await world.send(client, 3, VALID, **options) for _ in range(2)] == [19, 45]


@pytest.mark.parametrize("may_describe", [True, False])
@pytest.mark.parametrize(
    ("rule", "failure", "elsewhere", "back"),
    [
        (BLOCK, (INVALID, {}), (0, 1), (1, 1, VALID)),
        (DROP, (VALID, {"error": 6}), (1, 0), (2, 0, INVALID)),
        (DROP, (INVALID, {"failing": "letters"}), (1, 0), (2, 0, VALID)),
    ],
    ids=["rejected", "failed by the broker", "failed by the gateway"],
)
async def test_a_client_that_settled_a_failure_elsewhere_gets_on_by_its_retry(
    world, may_describe, rule, failure, elsewhere, back
):
    world.may_describe = may_describe
    here, there = world.connect(rule), world.connect(rule)
    assert await world.send(here, 0, VALID) == 0
    assert await world.send(here, 1, failure[0], **failure[1]) != 0
    resent = VALID if rule is BLOCK else failure[0]
    assert await world.send(there, elsewhere[0], resent, epoch=elsewhere[1]) == 0
    sequence, epoch, value = back
    first, second = [await world.send(here, sequence, value, epoch=epoch) for _ in range(2)]
    assert first in (0, 19)
    assert second == 0


@pytest.mark.parametrize("may_describe", [True, False])
async def test_a_long_run_on_one_connection_isnt_taken_for_a_resend(world, may_describe):
    client, world.may_describe = world.connect(DROP), may_describe
    assert await world.send(client, 0, VALID) == 0
    state, sequence = client.gateway.gate._producers.find(("t", 0, 7)).state, 1
    while sequence <= 1 << 30:  # Sequence numbers this far on compare as earlier than the first.
        hours_of_records = BatchMetadata(client.id, 0, sequence, 1 << 26, None)
        state.complete(state.admit_next(hours_of_records), stored=True)
        sequence += hours_of_records.count
    world.broker = Broker(most_records=9)
    assert await world.send(client, sequence, VALID) == 0
    assert await world.send(client, sequence + 1, VALID, error=19) == 19
    assert await world.send(client, sequence + 2, INVALID) == 19


async def test_without_read_java_isnt_made_to_renumber_a_batch_that_is_stored(world):
    world.may_describe = False
    here, there = (world.connect(BLOCK, ClientLibrary.JAVA) for _ in range(2))
    assert await world.send(here, 0, INVALID) == 44
    assert await world.send(there, 0, b"first:9", epoch=1) == 0
    assert await world.send(there, 1, b"second:9", epoch=1, error=7) == 7
    assert [await world.send(here, 1, b"second:9", epoch=1) for _ in range(2)] == [19, 0]
    assert world.broker.values == [b"first:9", b"second:9"]


@pytest.mark.parametrize("outage", ["registry", "append read"])
async def test_only_the_first_of_the_batches_in_flight_waits_for_an_outage(world, outage):
    client = world.connect(DROP)
    assert await world.send(client, 0, VALID) == 0
    for sequence in range(1, 11, 2):
        assert await world.send(client, sequence, VALID, INVALID, failing=outage) == 19
    assert world.happened["failed waits"] == 1
