"""Every client, in every mode, carries on after a violation and loses nothing acknowledged.

Each test also checks its client's row of the table in docs/clients.md.
"""

import itertools
import json
from contextlib import ExitStack

import pytest

from tests.support.drivers import CLIENTS, MODES, ClientError
from tests.support.guarded import ACTIONS, DROP, MARK, MARK_HEADER, REJECT, Guarded
from tests.support.records import Message, user
from tests.support.relay import Relay, produce_to
from tests.support.toolchain import ROOT
from tests.support.waiting import wait_until

# Long enough that a step goes as one request. These clients' flush cuts the wait short.
LINGER_MS = {"Java": 5000, "librdkafka": 5000, "kafka-python": 5000, "franz-go": 5000, "sarama": 30}

# A step has a word for each of two partitions, with a letter for each record: valid or invalid.
# The second partition's batches are of one size, so that a client that rewinds its sequence
# there has its next batch mistaken for a retry.
CLEAN, MIXED, ALL_INVALID = ("vv", "vv"), ("viv", "vv"), ("ii", "")
STEPS = [CLEAN, MIXED, CLEAN, ALL_INVALID, CLEAN]


@pytest.fixture(scope="module")
def guarded(kafka):
    return Guarded(kafka, throttleTimeMs=10)


@pytest.fixture(scope="module")
def gateway(start_module_gateway, guarded):
    return start_module_gateway(guarded.plugins)


def is_valid(value):
    return json.loads(value)["age"] > 18


def errors(outcomes):
    return [outcome.error for outcome in outcomes if not outcome.acknowledged]


class Run:
    """One producer that writes to one topic, and all that it was told."""

    def __init__(self, producer, mode, action, topic):
        self.producer, self.action, self.topic = producer, action, topic
        self.transactional = mode == "transactional"
        self.outcomes = []
        self.promised = []
        """Acknowledged, and committed if there are transactions."""
        self.committed = True
        """Whether the last step's transaction, if any, was."""
        self._numbers = itertools.count()

    def begin(self):
        if self.transactional:
            self.producer.begin()

    def send(self, words):
        self.producer.send(
            self.topic,
            [
                Message(user(next(self._numbers), valid=letter == "v"), partition=partition)
                for partition, word in enumerate(words)
                for letter in word
            ],
        )

    def end(self, *, heedless=False):
        """Commit unless a record failed, as an application should, and return the outcomes.

        A `heedless` application commits whenever its client lets it.
        """
        outcomes = self.producer.flush()
        self.outcomes += outcomes
        self.committed = not self.transactional or heedless or not errors(outcomes)
        if self.transactional and self.committed:
            try:
                self.producer.commit()
            except ClientError:
                if not errors(outcomes):
                    raise
                self.committed = False
        if self.committed:
            self.promised += (outcome.message for outcome in outcomes if outcome.acknowledged)
        else:
            self.producer.abort()
        return outcomes

    def step(self, *requests, **options):
        self.begin()
        for words in requests:
            self.send(words)
        return self.end(**options)

    def stored(self, kafka):
        """Check that the topic keeps every promise, once and in order, and return its values."""
        blocking = self.action in (REJECT, DROP)
        due = [
            message.value
            for message in sorted(self.promised, key=lambda message: message.partition)
            if is_valid(message.value) or not blocking
        ]
        records = kafka.read(self.topic, committed=self.transactional)
        values = [record.value for record in records]
        assert [value for value in values if value in due] == due, self.action
        for record in records:
            assert is_valid(record.value) or not blocking
            marked = self.action == MARK and not is_valid(record.value)
            assert [name for name, _ in record.headers] == [MARK_HEADER] * marked
        return values


@pytest.fixture
def start_run(kafka, guarded, drivers):
    with ExitStack() as stack:

        def start(bootstrap, client, mode, action, **options):
            # One broker has both partitions, so a request can hold both, and acks=1 is final.
            # It isn't the bootstrap broker, to which alone some clients introduce themselves.
            topic = guarded.topic(action, replicas=[[max(kafka.brokers())]] * 2)
            producer = drivers(client).producer(bootstrap, mode, **options)
            return Run(stack.enter_context(producer), mode, action, topic)

        yield start


def documented(client, mode):
    text = (ROOT / "docs" / "clients.md").read_text()
    return [line for line in text.splitlines() if line.startswith(f"| {client} | {mode} |")]


def error_as_seen(text):
    code = "45" if "OutOfOrder" in text else "44" if "policy" in text.lower() else text
    return code + ", with the reason" * ("age is 12" in text)


def rejection_as_seen(run, mixed, stored):
    """The cells of the table that say what a rejected batch means for this producer."""
    other = mixed[-1]
    invalid = [outcome for outcome in run.outcomes if not is_valid(outcome.message.value)]
    # Valid neighbours count too, unless they had a batch of their own.
    error = " or ".join(sorted(set(map(error_as_seen, errors([*invalid, *mixed[:3]])))))
    if run.transactional:
        neighbours = "aborted"
    else:
        neighbours = "stored" if other.message.value in stored else "refused too"
        neighbours += ", but reported failed" * (neighbours == "stored" and not other.acknowledged)
    return [error, neighbours]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_carries_on_under_every_action(kafka, guarded, gateway, start_run, client, mode):
    options = {"linger_ms": LINGER_MS.get(client)}
    runs = [start_run(gateway.bootstrap, client, mode, action, **options) for action in ACTIONS]
    for words in STEPS:
        for run in runs:
            run.begin()
            run.send(words)
        for run in runs:
            outcomes = run.end()
            if run.action != REJECT or words == CLEAN:
                assert errors(outcomes) == [], (run.action, words)
            elif words == MIXED:
                rejecting, mixed = run, outcomes

    for run in runs:
        stored = run.stored(kafka)
        invalid = [o for o in run.outcomes if not is_valid(o.message.value)]
        assert [outcome.acknowledged for outcome in invalid] == [run.action != REJECT] * 3
        letters = guarded.dead_letters(run.topic, at_least=3 * (run.action not in (REJECT, DROP)))
        assert sorted(r.value for r in letters) == sorted(o.message.value for o in invalid)
        if run is rejecting:
            cells = rejection_as_seen(run, mixed, stored)

    commit = ""
    if rejecting.transactional:
        rejecting.step(MIXED, heedless=True)
        commit = "succeeds without the batch" if rejecting.committed else "is refused"
        assert errors(rejecting.step(CLEAN)) == []
        rejecting.stored(kafka)
    row = " | ".join(["", client, mode, f"all {len(runs)}", *cells, commit, ""]).strip()
    assert documented(client, mode) == [row]


@pytest.mark.parametrize("action", [REJECT, DROP])
@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("client", CLIENTS)
def test_violations_among_requests_in_flight(
    kafka, gateway, start_run, start_relay, client, mode, action
):
    relay = start_relay(gateway.bootstrap)
    run = start_run(relay.bootstrap, client, mode, action, linger_ms=0)
    # The first violation is in the producer's first batch, where a broker takes any sequence.
    for first in ALL_INVALID, MIXED:
        run.begin()
        with relay.hold_responses(produce_to(run.topic)) as held:
            run.send(first)
            held.wait()
            for words in CLEAN, ("ii", "vi"), CLEAN, CLEAN, ("i", ""), CLEAN:
                run.send(words)
        outcomes = run.end()
        assert action == REJECT or errors(outcomes) == []
        if (client, mode, action) == ("librdkafka", "transactional", REJECT):
            run.step(CLEAN)  # It may have skipped sequence numbers, and then fails once more.
        assert errors(run.step(CLEAN)) == []
    run.stored(kafka)


@pytest.fixture(scope="module")
def behind(kafka):
    with Relay(kafka.bootstrap) as relay:
        yield relay


@pytest.fixture(scope="module")
def impatient_gateway(start_module_gateway, guarded, behind):
    config = {"kafka": {"timeoutMs": 1000}}
    return start_module_gateway(guarded.plugins, bootstrap=behind.bootstrap, config=config)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_resent_batch_is_stored_once(
    kafka, guarded, behind, impatient_gateway, start_run, start_relay, client, mode
):
    relay = start_relay(impatient_gateway.bootstrap)
    run = start_run(relay.bootstrap, client, mode, DROP, linger_ms=0)
    assert errors(run.step(CLEAN)) == []

    lost = relay.cut_before_response(produce_to(run.topic))
    assert errors(run.step(MIXED, CLEAN)) == []
    assert lost.caught

    def told_to_retry():
        return impatient_gateway.metric("dqgate_faults_total", step="dead_letter")

    earlier = told_to_retry()
    run.begin()
    with behind.outage(produce_to(guarded.dead_letter_topic(DROP))) as outage:
        run.send(MIXED)
        outage.wait()
        run.send(CLEAN)
        run.send(CLEAN)
        wait_until(lambda: told_to_retry() > earlier, "the gateway to give up")
    assert errors(run.end()) == []
    assert errors(run.step(CLEAN)) == []
    run.stored(kafka)
    assert len({letter.header("dqgate.id") for letter in guarded.dead_letters(run.topic)}) == 2
