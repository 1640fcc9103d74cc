"""Contracts on Apache Kafka: what reaches a topic, and where a masked value must never show."""

import hashlib
import json
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, Producer

from dqgate.protocol.batches import read_header
from tests.support.catalogs import edit
from tests.support.command import dqgate
from tests.support.contracts import CONTRACT, RENAMING, asset, project
from tests.support.customers import COLUMNS, FORMATS, Customers
from tests.support.gateway import sql_rule
from tests.support.kafka import unique
from tests.support.records import Message
from tests.support.registry import Registry, frame
from tests.support.waiting import wait_until

SECRET = "ann.4711@example.com"
HASHED = hashlib.sha256(SECRET.encode()).hexdigest()
DROP = "BLOCK_ONLY_INVALID_RECORDS"
PROFILE = """
    - {name: id, checks: [positive]}
    - {name: email, source_column: eml, type: varchar(20), mask: hash}
    - {name: pay, mask: round}
"""


@pytest.fixture(scope="module")
def rig(kafka, start_module_gateway, tmp_path_factory):
    roles = (*FORMATS, "dropping", "rejecting", "auditing", "raw", "reloading", "dead", "raw_dead")
    roles += ("full",)
    topics = {role: unique(role) for role in roles}
    kafka.create_topics(list(topics.values()))
    topics["small"] = kafka.create_topic(config={"max.message.bytes": 2000})
    root = tmp_path_factory.mktemp("contracts")
    with Registry() as registry:
        schemas = {"schemaRegistryConfig": {"host": registry.url}}
        masked = {"deadLetterTopic": topics["dead"], "maskDeadLetters": True}
        raw = {"deadLetterTopic": topics["raw_dead"], "maskDeadLetters": False}

        def contract(name, columns, *guarded, **config):
            assets = (asset(columns, RENAMING, topics[role]) for role in guarded or [name])
            path = str(project(root / name, *assets))
            config = {"path": path, **schemas, **config}
            return {"name": name, "pluginClass": CONTRACT, "priority": 200, "config": config}

        plugins = [
            contract("formats", COLUMNS, *FORMATS, action=DROP, **masked),
            contract("dropping", PROFILE, action=DROP, **masked),
            contract("rejecting", PROFILE),
            contract("small", PROFILE, "small", "full"),
            contract("auditing", PROFILE, action="AUDIT_LOG_ONLY", **masked),
            contract("raw", PROFILE, action=DROP, **raw),
            contract("reloading", "name: email, mask: redact"),
            # It runs first, so it sees the records in the clear.
            sql_rule(
                topics["dropping"],
                "id <> 13 OR eml = 'x'",
                name="earlier",
                action=DROP,
                deadLetterTopic=topics["dead"],
            ),
        ]
        gateway = start_module_gateway(plugins)
        yield SimpleNamespace(topics=topics, root=root, registry=registry, gateway=gateway)


class Sender:
    """An idempotent producer whose every `send` is one batch."""

    def __init__(self, rig, role):
        self.topic = rig.topics[role]
        self.errors = []
        settings = {"enable.idempotence": True, "linger.ms": 10_000, "log_level": 0}
        self._producer = Producer({"bootstrap.servers": rig.gateway.bootstrap, **settings})
        self._producer.list_topics(self.topic, timeout=60)

    def start(self, *values):
        for value in values:
            self._producer.produce(
                self.topic, value, b"key", on_delivery=lambda error, _: self.errors.append(error)
            )

    def waiting(self, timeout=0.05):
        return self._producer.flush(timeout)

    def send(self, *values):
        self.start(*values)
        assert self.waiting(60) == 0
        return self.errors[-len(values) :]


def letters(kafka, rig, topic, count):
    def found():
        own = [r for r in kafka.read(rig.topics["dead"]) if r.header("X-TOPIC") == topic]
        return own if len(own) >= count else None

    return wait_until(found, f"{count} dead letters")


def assert_nowhere(kafka, rig, topic, *others):
    gateway = rig.gateway
    wait_until(lambda: gateway.audit_events(topic), "an audit event")
    places = {
        "topic": kafka.read(topic),
        "dead letters": kafka.read(rig.topics["dead"]),
        "log": gateway.logs(),
        "audit": gateway.audit_events(),
        "metrics": gateway.get("/metrics"),
        "status page": gateway.get("/"),
        "others": others,
    }
    assert [name for name, content in places.items() if "ann.4711" in repr(content)] == []


@pytest.mark.parametrize("kind", FORMATS)
def test_records_are_renamed_checked_and_masked(kafka, rig, kind):
    customers, sender = Customers(kind, rig.registry.url), Sender(rig, kind)
    sent = [customers.write(id=id_, fname="Åsa", email=SECRET) for id_ in (1, -2, 3, 4)]
    settled = customers.write(id=2**62, first_name="Bo", tier="plus")
    assert sender.send(*sent[:3]) + sender.send(sent[3]) + sender.send(settled) == [None] * 5

    *rewritten, untouched = kafka.read(sender.topic)
    expected = {"first_name": "Åsa", "email": HASHED, "tier": "basic"}
    assert [customers.read(r.value) for r in rewritten] == [
        {"id": n, **expected} for n in (1, 3, 4)
    ]
    assert {record.key for record in rewritten} == {b"key"}
    assert untouched.value == settled
    [letter] = letters(kafka, rig, sender.topic, 1)
    assert customers.read(letter.value) == {"id": -2, "fname": "Åsa", "email": HASHED}
    assert letter.header("dqgate.reason") == "id: positive: id is -2"
    assert letter.header("dqgate.masked") == "true"
    labels = {"topic": sender.topic, "condition": "id: positive"}
    assert rig.gateway.metric("dqgate_violations_total", **labels) == 1
    assert_nowhere(kafka, rig, sender.topic)


def profile(id_=1, email=SECRET, pay=44):
    return f'{{"id": {id_}, "eml": "{email}", "pay": {pay}}}'.encode()


TOO_LONG = profile(email=SECRET + ".org")
UNMASKABLE = profile(pay=f'"{SECRET}"')
CORRUPT = profile()[:-1]


def test_dead_letters_are_masked_whichever_plugin_wrote_them(kafka, rig):
    sender = Sender(rig, "dropping")
    assert sender.send(profile(), profile(13), TOO_LONG, UNMASKABLE, CORRUPT) == [None] * 5
    assert [r.json for r in kafka.read(sender.topic)] == [{"id": 1, "email": HASHED, "pay": 40}]
    earlier, too_long, unmaskable, corrupt = letters(kafka, rig, sender.topic, 4)
    assert (earlier.header("dqgate.rule"), earlier.json["eml"]) == ("earlier", HASHED)
    assert too_long.header("dqgate.reason") == "email: type varchar(20): the value is masked"
    assert unmaskable.json == {"id": 1, "eml": HASHED}
    assert (corrupt.key, corrupt.value) == (b"key", None)
    assert_nowhere(kafka, rig, sender.topic)


def test_the_producers_error_quotes_no_masked_value(kafka, rig, drivers):
    topic = rig.topics["rejecting"]
    with drivers("Java").producer(rig.gateway.bootstrap) as producer:
        [outcome] = producer.produce(topic, [Message(TOO_LONG)])
    assert "email: type varchar(20)" in outcome.error
    assert kafka.read(topic) == []
    assert_nowhere(kafka, rig, topic, outcome.error)


def test_an_auditing_contract_still_masks_and_waits_out_the_registry(kafka, rig):
    sender = Sender(rig, "auditing")
    assert sender.send(profile(-1), UNMASKABLE, CORRUPT, profile(2)) == [None] * 4
    assert [r.json["id"] for r in kafka.read(sender.topic)] == [-1, 2]
    assert len(letters(kafka, rig, sender.topic, 3)) == 3

    schema_id = rig.registry.add({"title": "Profile"}, "JSON")
    rig.registry.status = 503
    try:
        sender.start(frame(schema_id, profile(3)))
        wait_until(lambda: sender.waiting() and rig.registry.fetches(schema_id) > 1, "a retry")
        assert len(kafka.read(sender.topic)) == 2
    finally:
        rig.registry.status = None
    assert (sender.waiting(90), sender.errors) == (0, [None] * 5)
    masked = f'{{"id":3,"pay":40,"email":"{HASHED}"}}'.encode()
    assert kafka.values(sender.topic)[2:] == [frame(schema_id, masked)]
    assert_nowhere(kafka, rig, sender.topic)


def test_unmasked_dead_letters_keep_the_record_but_their_reason_does_not(kafka, rig):
    assert Sender(rig, "raw").send(TOO_LONG) == [None]
    [letter] = kafka.read(rig.topics["raw_dead"])
    assert (letter.value, letter.header("dqgate.masked")) == (TOO_LONG, None)
    assert "ann.4711" not in repr(letter.headers)


def test_an_edited_contract_takes_effect_and_a_broken_one_does_not(kafka, rig):
    sender, file = Sender(rig, "reloading"), rig.root / "reloading/assets/a0.asset.yml"

    def reload(old, new, result):
        def count():
            return rig.gateway.metric("dqgate_rule_reloads_total", source="file", result=result)

        before = count()
        edit(file, old, new)
        wait_until(lambda: count() > before, f"a reload with the result {result}")

    sender.send(b'{"email": "abc"}')
    reload("redact", "stars", "success")
    sender.send(b'{"email": "abc"}')
    reload("stars", "starz", "failure")
    sender.send(b'{"email": "abc"}')
    assert [r.json["email"] for r in kafka.read(sender.topic)] == ["REDACTED", "***", "***"]
    assert "a0.asset.yml:4" in rig.gateway.logs()


def test_a_contract_is_drafted_from_a_topics_newest_records(kafka, rig):
    topic, customers = kafka.create_topic(), Customers("AVRO", rig.registry.url)
    producer = Producer({"bootstrap.servers": kafka.bootstrap})
    for value in (
        b'{"retired": 1}',
        customers.write(id=1, tier="a"),
        customers.write(id=2, tier="b"),
    ):
        producer.produce(topic, value)
    assert producer.flush(60) == 0
    ran = dqgate(
        *("contract", "init", "--topic", topic, "--bootstrap", kafka.bootstrap),
        *("--registry", rig.registry.url, "--sample", 2),
    )
    assert ran.out.startswith(f"# Drafted from 2 records of the topic {topic}.")
    uncommented = "".join(line.partition(" # ")[0] + "\n" for line in ran.out.splitlines())
    assert "  - name: tier\n    type: string\n    checks:\n      - name: not_null\n" in uncommented
    assert "retired" not in ran.out


def test_a_batch_that_masks_enlarge_past_the_topic_s_limit_is_reported(kafka, rig):
    sender = Sender(rig, "small")
    short = b'{"id": 1, "email": "a@b.se"}'

    def refused(*values):
        assert {error.code() for error in sender.send(*values)} == {KafkaError.MSG_SIZE_TOO_LARGE}
        return rig.gateway.metric("dqgate_refusals_total", reason="enlargedBatch")

    # This one is too large as it is sent, and has nothing to mask.
    assert refused(b'{"id": 1, "note": "%s"}' % (b"x" * 3000)) == 0
    assert refused(*[short] * 40) == 1
    assert "lower the producer's batch.size" in rig.gateway.logs()
    assert sender.send(*[short] * 10) == [None] * 10
    assert len(kafka.read(sender.topic)) == 10


def test_a_full_batch_that_masks_enlarge_past_kafkas_default_limit_is_compressed(kafka, rig):
    sender = Sender(rig, "full")
    values = [
        b'{"id":%d,"email":"%d@b.se","note":"%s"}' % (n, n, b"x" * 99) for n in range(1, 7000)
    ]
    assert sender.send(*values) == [None] * len(values)
    stored = [json.loads(value) for value in kafka.values(sender.topic)]
    assert [each["id"] for each in stored] == list(range(1, 7000))
    assert stored[0]["email"] == hashlib.sha256(b"1@b.se").hexdigest()
    assert [read_header(each).codec for each in kafka.batches(sender.topic)] == [1, 0]
