"""What happens when a dead letter or an audit event can't be written."""

import pytest

from tests.support.gateway import sql_rule
from tests.support.guarded import AUDIT, DROP, MARK, REJECT, THROTTLE, Guarded
from tests.support.kafka import unique
from tests.support.raw import RawClient, batch, produce_request, results
from tests.support.records import Message, user
from tests.support.relay import Relay, produce_to
from tests.support.secured import first_message
from tests.support.sequenced import OK, POLICY_VIOLATION, TRY_AGAIN, RawProducer, ids, noise
from tests.support.waiting import wait_until

MIXED = [user(1), user(2, valid=False), user(3)]
PATIENCE_MS = 4000
LETTER_BYTES = 3000
OWN = unique("own")


@pytest.fixture(scope="module")
def guarded(kafka):
    guarded = Guarded(kafka, throttleTimeMs=1)
    kafka.create_topics([guarded.dead_letter_topic(action) for action in guarded.names])
    return guarded


@pytest.fixture(scope="module")
def awkward(kafka):
    """A topic under a rule that drops, for each awkward kind of dead-letter topic."""
    configs = {
        "small": {"max.message.bytes": LETTER_BYTES},
        "compacted": {"cleanup.policy": "compact"},
        "guarded": {},
    }
    return {kind: (unique(kind), kafka.create_topic(config=each)) for kind, each in configs.items()}


@pytest.fixture(scope="module")
def behind(kafka):
    with Relay(kafka.bootstrap) as relay:
        yield relay


@pytest.fixture(scope="module")
def gateway(kafka, start_module_gateway, guarded, awkward, behind):
    plugins = [
        sql_rule(prefix, action=DROP, topicRegex=f"{prefix}_.+", deadLetterTopic=letters)
        for prefix, letters in awkward.values()
    ]
    letters = awkward["guarded"][1]
    plugins.append(sql_rule(letters, action=DROP, deadLetterTopic=awkward["small"][1]))
    plugins.append(sql_rule(OWN, action=DROP, deadLetterTopic=OWN))
    config = {
        "journal": {"topic": kafka.create_topic(unique("_journal"))},
        "auditTopic": kafka.create_topic(unique("audit")),
        "kafka": {"timeoutMs": 1500},
        "unacknowledgedWaitMs": PATIENCE_MS,
    }
    return start_module_gateway(
        guarded.plugins + plugins, bootstrap=behind.bootstrap, config=config
    )


def letters_from(kafka, letters, topic):
    return [letter for letter in kafka.read(letters) if letter.header("X-TOPIC") == topic]


def oversized(number):
    return b'{"id":%d,"age":1,"pad":"%s"}' % (number, noise(4 * LETTER_BYTES))


@pytest.mark.parametrize(
    ("action", "error", "kept"), [(DROP, OK, [1, 3]), (REJECT, POLICY_VIOLATION, [])]
)
def test_an_outage_is_retriable_under_a_blocking_action(
    kafka, guarded, gateway, behind, action, error, kept
):
    topic, letters = guarded.topic(action), guarded.dead_letter_topic(action)
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        with behind.outage(produce_to(letters)):
            refusal = client.produce(topic, batch(MIXED))
            assert client.produce(topic, batch([user(0)])).error_code == OK
        assert refusal.error_code == TRY_AGAIN
        assert "dead letters" in refusal.error_message and "127.0.0.1" not in refusal.error_message
        assert ids(kafka.read(topic)) == [0]
        assert gateway.audit_events(topic) == []
        assert client.produce(topic, batch(MIXED)).error_code == error

    assert ids(kafka.read(topic)) == [0, *kept]
    assert ids(guarded.dead_letters(topic)) == [2]
    assert gateway.metric("dqgate_violations_total", topic=topic) == 1
    assert gateway.metric("dqgate_dead_letter_failures_total", topic=letters) >= 1


@pytest.mark.parametrize("action", [AUDIT, THROTTLE, MARK])
def test_other_actions_forward_through_an_outage_and_count_it(
    kafka, guarded, gateway, behind, action
):
    topic, letters = guarded.topic(action), guarded.dead_letter_topic(action)

    def failures():
        return gateway.metric("dqgate_dead_letter_failures_total", topic=letters)

    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        with behind.outage(produce_to(letters)):
            assert client.produce(topic, batch(MIXED)).error_code == OK
            assert failures() == 1
        # Once the topic is known to fail, no request waits for it.
        with behind.hold_requests(produce_to(letters)):
            assert client.produce(topic, batch([user(4, valid=False)])).error_code == OK
            assert failures() == 1
    assert ids(kafka.read(topic)) == [1, 2, 3, 4]
    assert set(ids(guarded.dead_letters(topic, at_least=1))) == {4}


@pytest.mark.parametrize("client", ["Java", "librdkafka"])
def test_a_producer_waits_an_outage_out(kafka, guarded, gateway, behind, drivers, client):
    topic, letters = guarded.topic(DROP), guarded.dead_letter_topic(DROP)
    faults = gateway.metric("dqgate_faults_total", step="dead_letter")
    with drivers(client).producer(gateway.bootstrap, "idempotent") as producer:
        with behind.outage(produce_to(letters)):
            producer.send(topic, [user(0, valid=False), *MIXED])
            wait_until(
                lambda: gateway.metric("dqgate_faults_total", step="dead_letter") > faults,
                "a fault",
            )
            producer.send(topic, [user(4)])
        assert [outcome.error for outcome in producer.flush()] == [None] * 5
    assert ids(kafka.read(topic)) == [1, 3, 4]
    assert set(ids(guarded.dead_letters(topic))) == {0, 2}


def test_retries_and_splits_of_an_idempotent_batch_carry_the_same_ids(
    kafka, guarded, gateway, behind
):
    topic, letters = guarded.topic(DROP), guarded.dead_letter_topic(DROP)
    producer = RawProducer(kafka, topic).through(gateway)
    with behind.cut_before_response(produce_to(letters), times=None):
        assert producer.send(0, "xvx") == TRY_AGAIN
    producer.through(gateway).store(0, "xv")
    producer.store(2, "x")
    producer.store(3, "x", first_id=2)  # The same content, but another record.
    producer.close()

    *copies, lookalike = guarded.dead_letters(topic)
    identities = {(letter.json["id"], letter.header("dqgate.id")) for letter in copies}
    assert len(copies) >= 4
    assert sorted(number for number, _ in identities) == [0, 2]
    assert len({identity for _, identity in identities} | {lookalike.header("dqgate.id")}) == 3


def test_equal_records_without_a_producer_id_get_ids_of_their_own(guarded, gateway):
    topic, twins = guarded.topic(DROP), batch([user(0, valid=False)] * 2)
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        assert [client.produce(topic, twins).error_code for _ in range(2)] == [OK, OK]
    assert len({letter.header("dqgate.id") for letter in guarded.dead_letters(topic)}) == 4


@pytest.mark.parametrize(
    ("kind", "invalid", "cause"),
    [
        ("small", Message(oversized(2)), "MESSAGE_TOO_LARGE"),
        ("compacted", Message(user(2, valid=False), key=None), "INVALID_RECORD"),
    ],
    ids=["too large", "refused"],
)
def test_a_letter_that_is_refused_for_good_fails_its_batch(
    kafka, awkward, gateway, kind, invalid, cause
):
    prefix, letters = awkward[kind]
    topic = kafka.create_topic(unique(prefix))
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        refusal = client.produce(topic, batch([user(1), invalid]))
        following = [Message(user(3, valid=False), b"key"), user(4)]
        assert client.produce(topic, batch(following)).error_code == OK
    assert refusal.error_code == POLICY_VIOLATION
    assert cause in refusal.error_message and letters in refusal.error_message
    assert ids(kafka.read(topic)) == [4]
    assert ids(letters_from(kafka, letters, topic)) == [3]


@pytest.mark.parametrize("client", ["Java", "librdkafka", "aiokafka", "kafka-python"])
def test_a_producer_carries_on_after_a_letter_was_too_large(
    kafka, awkward, gateway, drivers, client
):
    prefix, letters = awkward["small"]
    topic = kafka.create_topic(unique(prefix))
    with drivers(client).producer(gateway.bootstrap, "idempotent") as producer:
        before = producer.produce(topic, [user(0), user(1, valid=False)])
        [refused] = producer.produce(topic, [oversized(2)])
        after = producer.produce(topic, [user(3, valid=False), user(4)])
    assert not refused.acknowledged
    assert [outcome.error for outcome in before + after] == [None] * 4
    assert ids(kafka.read(topic)) == [0, 4]
    assert ids(letters_from(kafka, letters, topic)) == [1, 3]


def test_letters_that_are_too_large_only_together_or_uncompressed_are_kept(kafka, awkward, gateway):
    prefix, letters = awkward["small"]
    topic = kafka.create_topic(unique(prefix))
    records = [user(number, valid=False) for number in range(40)]
    records.append(b'{"id":40,"age":1,"pad":"%s"}' % (b"a" * 10 * LETTER_BYTES))
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        assert client.produce(topic, batch(records, codec="zstd")).error_code == OK
    assert [letter.value for letter in letters_from(kafka, letters, topic)] == records


@pytest.mark.parametrize("part", ["key", "value"])
def test_a_huge_letter_is_kept_if_its_source_would_take_it(kafka, start_gateway, part):
    letters, roomy = unique("dead"), {"max.message.bytes": 20 << 20}
    small, large = kafka.create_topic(), kafka.create_topic(config=roomy)
    gateway = start_gateway(
        [sql_rule(topic, action=DROP, deadLetterTopic=letters) for topic in (small, large)]
    )
    huge = Message(**{"value": b"{}", "key": None, part: noise(17 << 20)})
    with RawClient.to_leader(gateway.bootstrap, small) as client:
        refusal = client.produce(small, batch([huge]))
    assert refusal.error_code == POLICY_VIOLATION
    assert f"in zstd, a letter is over the max.message.bytes of {letters}" in refusal.error_message
    with RawClient.to_leader(gateway.bootstrap, large) as client:
        assert client.produce(large, batch([huge])).error_code == OK
    [letter] = kafka.read(letters)
    assert (letter.key, letter.value) == (huge.key, huge.value)


def test_a_huge_letter_that_repeats_itself_fits_a_default_topic(kafka, start_gateway):
    topic, letters = kafka.create_topic(), kafka.create_topic()
    gateway = start_gateway([sql_rule(topic, action=DROP, deadLetterTopic=letters)])
    value = noise(1_200_000) * 20
    with RawClient.to_leader(gateway.bootstrap, topic, timeout=60) as client:
        assert client.produce(topic, batch([value])).error_code == OK
    assert kafka.values(letters) == [value]


def test_a_huge_letter_is_sent_to_a_topic_whose_limit_cant_be_read(secured, start_gateway):
    topic = secured.kafka.create_topic()
    letters = secured.kafka.create_topic(config={"max.message.bytes": 20 << 20})
    secured.allow("alice", topic, "WRITE")
    secured.allow("gateway", topic, "DESCRIBE_CONFIGS")
    secured.allow("gateway", letters, "WRITE")
    gateway = start_gateway(
        [sql_rule(topic, action=DROP, deadLetterTopic=letters)],
        bootstrap=secured.address(0, "CLEAR"),
        config={"storedRules": False, "kafka": secured.gateway_login(listener="CLEAR")},
    )
    value = noise(17 << 20)
    with RawClient(gateway.bootstrap) as client:
        client.authenticate("PLAIN", first_message("PLAIN", "alice"))
        assert client.produce(topic, batch([value])).error_code == OK
    assert secured.kafka.values(letters) == [value]


def test_one_producers_refused_letter_fails_nobody_elses(kafka, awkward, gateway, behind):
    """Letters that wait for the same write are sent together."""
    prefix, letters = awkward["small"]
    topic = kafka.create_topic(unique(prefix))
    values = [user(0, valid=False), oversized(1), user(2, valid=False)]
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        with behind.hold_responses(produce_to(letters)) as hold:
            for value in values:
                client.send(produce_request({(topic, 0): batch([value])}))
            hold.wait()
        errors = [results(client.receive())[topic, 0].error_code for _ in values]
    assert errors == [OK, POLICY_VIOLATION, OK]
    assert set(ids(letters_from(kafka, letters, topic))) == {0, 2}  # each at least once


def test_a_missing_right_is_a_permanent_error_until_it_is_granted(secured, start_gateway):
    topic, letters, journal = secured.kafka.create_topic(), unique("dead"), unique("_journal")
    secured.allow("alice", topic, "WRITE")
    config = {"storedRules": False, "kafka": secured.gateway_login(listener="CLEAR")}
    gateway = start_gateway(
        [sql_rule(topic, action=DROP, deadLetterTopic=letters)],
        bootstrap=secured.address(0, "CLEAR"),
        config=config | {"journal": {"topic": journal}},
    )
    with RawClient(gateway.bootstrap) as client:
        client.authenticate("PLAIN", first_message("PLAIN", "alice"))
        refusals = [client.produce(topic, batch(MIXED))]
        secured.allow("gateway", letters, "WRITE")
        refusals.append(client.produce(topic, batch(MIXED)))
        secured.allow("gateway", letters, "CREATE")
        assert client.produce(topic, batch(MIXED)).error_code == OK
    for refusal in refusals:
        assert refusal.error_code == POLICY_VIOLATION
        assert "TOPIC_AUTHORIZATION_FAILED" in refusal.error_message
    assert "create" in refusals[1].error_message
    assert (ids(secured.kafka.read(topic)), ids(secured.kafka.read(letters))) == ([1, 3], [2])


def test_a_dead_letter_topic_that_is_deleted_is_made_again(kafka, awkward, gateway):
    prefix, letters = awkward["guarded"]
    topic = kafka.create_topic(unique(prefix))
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        assert client.produce(topic, batch(MIXED)).error_code == OK
        kafka.admin.delete_topics([letters])[letters].result()
        wait_until(lambda: client.metadata([letters]).topics[0].error_code, "the deletion")
        later = batch([user(4, valid=False)])
        wait_until(lambda: client.produce(topic, later).error_code == OK, "an acknowledgement")
    assert set(ids(kafka.read(letters))) == {4}


def test_a_guarded_dead_letter_topic_causes_no_loop(kafka, awkward, gateway):
    prefix, letters = awkward["guarded"]
    topic, next_letters = kafka.create_topic(unique(prefix)), awkward["small"][1]
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        assert client.produce(topic, batch(MIXED)).error_code == OK
    with RawClient.to_leader(gateway.bootstrap, letters) as client:
        assert client.produce(letters, batch([user(4, valid=False)])).error_code == OK
    assert ids(letters_from(kafka, letters, topic)) == [2]
    assert ids(letters_from(kafka, next_letters, letters)) == [4]
    assert gateway.metric("dqgate_records_total", topic=letters) == 1


def test_without_acks_a_short_outage_loses_nothing(kafka, guarded, gateway, behind):
    topic, letters = guarded.topic(DROP), guarded.dead_letter_topic(DROP)
    lost = gateway.metric("dqgate_lost_records_total")
    failures = gateway.metric("dqgate_dead_letter_failures_total", topic=letters)
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        with behind.outage(produce_to(letters)):
            for records in MIXED, [user(4)]:
                client.send(produce_request({(topic, 0): batch(records)}, acks=0))
            wait_until(
                lambda: (
                    gateway.metric("dqgate_dead_letter_failures_total", topic=letters) > failures
                ),
                "a first attempt to fail",
            )
        assert client.produce(topic, batch([user(5)])).error_code == OK
    assert ids(kafka.read(topic)) == [1, 3, 4, 5]
    assert ids(guarded.dead_letters(topic)) == [2]
    assert gateway.metric("dqgate_lost_records_total") == lost


def test_without_acks_a_long_outage_closes_the_connection_and_counts_the_loss(
    kafka, guarded, gateway, behind
):
    topic, letters = guarded.topic(DROP), guarded.dead_letter_topic(DROP)
    lost = gateway.metric("dqgate_lost_records_total")
    with (
        RawClient.to_leader(gateway.bootstrap, topic) as client,
        behind.outage(produce_to(letters)),
    ):
        for records in [user(0)], MIXED, [user(4)], [user(5, valid=False), user(6)]:
            client.send(produce_request({(topic, 0): batch(records)}, acks=0))
        assert client.closed_by_peer()
        wait_until(lambda: gateway.metric("dqgate_lost_records_total") >= lost + 5, "the count")
    assert ids(kafka.read(topic, at_least=2)) == [0, 4]
    assert guarded.dead_letters(topic) == []
    assert gateway.metric("dqgate_lost_records_total") == lost + 5


def test_an_outage_of_the_audit_topic_fails_no_batch(kafka, guarded, gateway, behind):
    topic, audit_topic = guarded.topic(DROP), gateway.config["auditTopic"]
    failures = gateway.metric("dqgate_audit_failures_total")
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        with behind.outage(produce_to(audit_topic)):
            assert client.produce(topic, batch(MIXED)).error_code == OK
            wait_until(lambda: gateway.metric("dqgate_audit_failures_total") > failures, "a count")
        assert client.produce(topic, batch(MIXED)).error_code == OK

    def published():
        events = [record.json for record in kafka.read(audit_topic)]
        return [event for event in events if event["eventData"]["topic"] == topic]

    _, second = gateway.audit_events(topic)
    assert wait_until(published, "the second event") == [second]


def test_a_topic_cannot_take_its_own_dead_letters_and_the_rejection_is_audited(kafka, gateway):
    kafka.create_topic(OWN)
    with RawClient.to_leader(gateway.bootstrap, OWN) as client:
        assert client.produce(OWN, batch([user(0)])).error_code == OK
        refusal = client.produce(OWN, batch(MIXED))
    assert refusal.error_code == POLICY_VIOLATION
    assert "is its own dead-letter topic" in refusal.error_message
    assert kafka.values(OWN) == [user(0)]
    assert len(gateway.audit_events(OWN)) == 1
    assert gateway.metric("dqgate_records_total", topic=OWN, outcome="blocked") == 1
