"""Clients log in to the broker as themselves, through the gateway."""

import base64
import itertools
import json
import time
from contextlib import suppress
from datetime import datetime, timedelta

import pytest
from kio.schema.errors import ErrorCode

from tests.support.command import dqgate
from tests.support.gateway import sql_rule
from tests.support.kafka import unique
from tests.support.raw import batch, encode, produce_request, request, results
from tests.support.records import user
from tests.support.secured import MECHANISMS, SESSION_MS, USERS, first_message, password, token
from tests.support.site import Site
from tests.support.waiting import wait_until

INVALID = batch([user(0, valid=False)])
MODULES = "org.apache.kafka.common.security"
_numbers = itertools.count(100)


@pytest.fixture(scope="module")
def site(secured, start_module_gateway):
    """On `site.scoped`, which alice and bob may write to, the rule spares only bob's minors."""
    site = Site(secured)
    site.scoped = secured.kafka.create_topic()
    for name in "alice", "bob":
        secured.allow(name, site.scoped, "WRITE")
    for_all, lenient = sql_rule(site.scoped), sql_rule(site.scoped, "age > 0")
    for_bob = {
        "apiVersion": "gateway/v2",
        "kind": "Interceptor",
        "metadata": {"name": lenient.pop("name"), "scope": {"username": "bob"}},
        "spec": lenient,
    }
    plugins = [site.rule(), for_all, for_bob]
    site.start(start_module_gateway, plugins=plugins, limits={"connectionBufferBytes": 10_000})
    return site


def java_login(secured, mechanism, module, options):
    return {
        "security.protocol": "SASL_SSL",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(secured.authority.ca_file),
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": f"{MODULES}.{module} required {options};",
    }


def alice_for(client, secured, mechanism):
    if client == "librdkafka":
        return secured.login("alice", mechanism)
    options = f'username="alice" password="{password("alice")}"'
    return java_login(secured, mechanism, "scram.ScramLoginModule", options)


def drop_one_of_three(site, producer):
    """Checks the topic and the dead letters, and returns the audit event."""
    before = site.ends()
    records = [user(next(_numbers), valid=valid) for valid in (True, False, True)]
    outcomes = producer.produce(site.topic, records[:1]) + producer.produce(site.topic, records[1:])

    assert [outcome.error for outcome in outcomes] == [None] * 3
    assert site.kafka.values(site.topic)[before["topic"] :] == records[::2]
    assert site.kafka.values(site.letters)[before["letters"] :] == [records[1]]
    return site.kafka.read(site.audit, at_least=before["audit"] + 1)[-1].json


def settled(site):
    """What is written, once the audit topic has caught up with the audit file."""
    events = len(site.gateway.audit_events())
    wait_until(lambda: site.kafka.end_offsets(site.audit) == [events], "the audit topic")
    return site.ends()


@pytest.mark.parametrize(
    ("client", "mechanism"),
    [*(("librdkafka", mechanism) for mechanism in MECHANISMS), ("Java", "SCRAM-SHA-512")],
)
def test_a_login_passes_through_and_names_the_audit_event(site, drivers, client, mechanism):
    settled(site)
    login = alice_for(client, site.secured, mechanism)
    with drivers(client).producer(site.gateway.bootstrap, "idempotent", settings=login) as producer:
        assert drop_one_of_three(site, producer)["userName"] == "alice"


def test_a_delegation_token_passes_through_and_names_nobody(site, drivers):
    with site.connect("alice") as client:
        made = client.call("create_delegation_token", 2, max_lifetime=timedelta(hours=1))
    assert not made.error_code
    secret = base64.b64encode(made.hmac).decode()
    options = f'username="{made.token_id}" password="{secret}" tokenauth="true"'
    login = java_login(site.secured, "SCRAM-SHA-256", "scram.ScramLoginModule", options)
    with site.connect("alice") as client:
        wait_until(lambda: client.call("describe_delegation_token", 2, owners=None).tokens, "it")
    settled(site)

    with drivers("Java").producer(site.gateway.bootstrap, settings=login) as producer:
        assert drop_one_of_three(site, producer)["userName"] == "anonymous"


def test_the_brokers_acls_apply_to_the_real_user(site, drivers):
    before = settled(site)
    login = site.secured.login("bob", "SCRAM-SHA-256")
    with drivers("librdkafka").producer(site.gateway.bootstrap, settings=login) as producer:
        # The gateway's own user may write to the dead-letter topic.
        site.secured.allow("bob", site.letters, "DESCRIBE")
        for topic, valid in (site.topic, True), (site.topic, False), (site.letters, True):
            [outcome] = producer.produce(topic, [user(0, valid=valid)])
            assert "AUTHORIZATION" in outcome.error.upper()

    assert settled(site) == before


def as_nobody(client):
    pass


def after_a_handshake_alone(client):
    client.call("sasl_handshake", 1, mechanism="PLAIN")


def behind_a_wrong_password(client):
    client.call("sasl_handshake", 1, mechanism="PLAIN")
    client.send(request("sasl_authenticate", 2, auth_bytes=b"\0alice\0not-her-secret"))


def halfway_through_scram(client):
    assert not client.authenticate("SCRAM-SHA-256", b"n,,n=alice,r=nonce").error_code


def with_an_expired_token(client):
    answer = client.authenticate("OAUTHBEARER", bearer(token("alice", -60)))
    assert not answer.error_code and b"invalid_token" in answer.auth_bytes


def as_bob_on_behalf_of_alice(client):
    client.call("sasl_handshake", 1, mechanism="PLAIN")
    client.send(request("sasl_authenticate", 2, auth_bytes=b"alice\0bob\0bob-secret"))


def as_bob(client):
    assert not client.authenticate("PLAIN", first_message("PLAIN", "bob")).error_code


def bearer(*tokens, before=""):
    pairs = "".join(f"auth=Bearer {each}\x01" for each in tokens)
    return f"n,,\x01{before}{pairs}\x01".encode()


@pytest.mark.parametrize(
    "arrive",
    [
        as_nobody,
        after_a_handshake_alone,
        behind_a_wrong_password,
        halfway_through_scram,
        with_an_expired_token,
        as_bob_on_behalf_of_alice,
        as_bob,
    ],
)
def test_a_client_without_the_right_gets_nothing_written_anywhere(site, arrive):
    before = settled(site)
    for acks, records in itertools.product((0, 1, -1), (INVALID, site.mixed_batch())):
        with site.connect() as client, suppress(OSError):  # The broker may hang up at any point.
            arrive(client)
            client.send(produce_request({(site.topic, 0): records}, acks=acks))
            client.send(request("metadata", 7, topics=[]))
            for _ in range(3):
                if type(answer := client.receive()).__name__ == "MetadataResponse":
                    break
                if type(answer).__name__ == "ProduceResponse":
                    assert results(answer)[site.topic, 0].error_code
    wait_until(lambda: not site.gateway.metric("dqgate_connections"), "the connections to end")

    assert settled(site) == before
    assert not site.gateway.metric("dqgate_faults_total")


def test_with_the_right_the_same_batch_reaches_every_topic(site):
    before = settled(site)
    with site.connect("alice") as client:
        assert not client.produce(site.topic, site.mixed_batch()).error_code

    written = {role for role, end in settled(site).items() if end > before[role]}
    assert written == {"topic", "letters", "journal", "audit"}


def judged_as(site, client):
    """Whose rule met a minor, by the verdict and by the audit log."""
    events = len(site.gateway.audit_events(site.scoped))
    stored = site.kafka.end_offsets(site.scoped)[0]
    error = client.produce(site.scoped, INVALID).error_code
    assert site.kafka.end_offsets(site.scoped) == [stored + (not error)]
    if not error:
        return "bob"
    assert error == ErrorCode.policy_violation
    [event] = site.gateway.audit_events(site.scoped)[events:]
    return event["userName"]


@pytest.mark.parametrize(
    ("mechanism", "message", "name"),
    [
        ("PLAIN", b"\0alice\0alice-secret", "alice"),
        ("PLAIN", b"bob\0bob\0bob-secret", "bob"),
        ("OAUTHBEARER", bearer(token("bob")), "bob"),
        ("OAUTHBEARER", bearer(token("alice"), before=f"note={token('bob')}\x01"), "alice"),
        ("OAUTHBEARER", bearer(token("bob"), token("alice")), "alice"),
    ],
    ids=["plain", "authzid", "token", "extension first", "two tokens"],
)
def test_a_scoped_rule_follows_the_name_that_the_broker_accepted(site, mechanism, message, name):
    with site.connect() as client:
        answer = client.authenticate(mechanism, message)
        assert not answer.error_code and not answer.auth_bytes
        assert judged_as(site, client) == name
        # Only alice may write here, which shows whom the broker saw.
        assert bool(client.produce(site.topic, batch([user(0)])).error_code) == (name == "bob")


def test_a_token_offered_after_a_refused_one_names_the_user(site):
    with site.connect() as client:
        assert client.authenticate("OAUTHBEARER", bearer(token("bob", -60))).auth_bytes
        assert not client.call("sasl_authenticate", 2, auth_bytes=bearer(token("alice"))).auth_bytes
        assert judged_as(site, client) == "alice"


def test_a_second_login_that_the_broker_ignores_changes_no_name(site):
    with site.connect("alice") as client:
        assert client.call("sasl_handshake", 1, mechanism="PLAIN").error_code
        assert client.call("sasl_authenticate", 2, auth_bytes=b"\0bob\0bob-secret").error_code
        assert judged_as(site, client) == "alice"


def test_a_request_sent_along_with_the_login_is_that_users(site):
    requests = [
        request("sasl_handshake", 1, mechanism="PLAIN"),
        request("sasl_authenticate", 2, auth_bytes=first_message("PLAIN", "alice")),
        produce_request({(site.scoped, 0): INVALID}),
    ]
    events = len(site.gateway.audit_events(site.scoped))
    with site.connect() as client:
        client.socket.sendall(b"".join(encode(each, n) for n, each in enumerate(requests)))
        assert [int.from_bytes(client.receive_frame()[4:8]) for _ in requests] == [0, 1, 2]

    assert [e["userName"] for e in site.gateway.audit_events(site.scoped)[events:]] == ["alice"]


def test_acks_0_loses_nothing_when_a_tls_client_leaves_at_once(site):
    before = settled(site)
    records = [user(number, valid=number % 50 > 0) for number in range(3000)]
    frames = [
        encode(produce_request({(site.topic, 0): batch(records[at : at + 100])}, acks=0))
        for at in range(0, len(records), 100)
    ]
    with site.connect("alice") as client:
        client.socket.sendall(b"".join(frames))  # The gateway must pause its reading.

    wait_until(lambda: not site.gateway.metric("dqgate_connections"), "the connection to end", 20)
    valid = [record for number, record in enumerate(records) if number % 50]
    assert site.kafka.values(site.topic)[before["topic"] :] == valid
    assert site.kafka.values(site.letters)[before["letters"] :] == records[::50]


def test_the_commands_work_on_a_secured_cluster(secured, start_gateway, tmp_path):
    site = Site(secured)
    gateway = site.start(start_gateway)
    with site.connect("alice") as client:
        assert not client.produce(site.topic, site.mixed_batch()).error_code
    ledger = unique("ledger")
    for topic, *rights in (site.topic, "READ"), (site.letters, "READ"), (ledger, "READ", "WRITE"):
        secured.allow("alice", topic, *rights)
    secured.allow("alice", ledger, "CREATE")
    (tmp_path / "token").write_text(token("alice"))
    by_token = {
        "securityProtocol": "SASL_SSL",
        "saslMechanism": "OAUTHBEARER",
        "caFile": str(secured.authority.ca_file),
        "oauth": {"tokenFile": "token"},
    }
    by_scram = secured.gateway_login("alice") | {"saslMechanism": "SCRAM-SHA-512"}
    for name, content in {
        "oauth": {"kafka": by_token},
        "scram": {"kafka": by_scram},
        "strict": [site.rule("age > 40")],
    }.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    broker = ("--bootstrap", secured.address(0, "SASL"), "--output", "json", "--config")

    for login in tmp_path / "oauth.json", tmp_path / "scram.json":
        tried = dqgate("test", tmp_path / "strict.json", "--topic", site.topic, *broker, login)
        assert (tried.status, [line["valid"] for line in tried.lines]) == (1, [False])
        listed = dqgate("dlq", "list", site.letters, *broker, login)
        assert [group["letters"] for group in listed.lines] == [1]

    gateway.write_plugins([site.rule("age > 0")])
    wait_until(lambda: gateway.metric("dqgate_rule_reloads_total", result="success"), "a reload")
    way_in = ("--gateway", gateway.bootstrap, "--ledger", ledger)
    replayed = dqgate("dlq", "replay", site.letters, *way_in, *broker, tmp_path / "oauth.json")
    assert replayed.status == 0, replayed.err
    assert site.kafka.values(site.topic) == [user(1), user(2, valid=False)]


def test_debug_logs_and_audit_events_hold_no_secret(site):
    jwt = token("alice")
    with site.connect() as client:
        client.authenticate("OAUTHBEARER", bearer(jwt))
        client.produce(site.topic, INVALID)
    with site.connect() as client:
        assert client.authenticate("PLAIN", b"\0alice\0not-her-secret").error_code
    with site.connect("alice") as client:
        whole = encode(request("sasl_authenticate", 2, auth_bytes=first_message("PLAIN", "bob")))
        client.socket.sendall((len(whole) - 7).to_bytes(4) + whole[4:-3])
        assert client.closed_by_peer()
    with site.connect() as client:
        client.socket.sendall(len(message := first_message("PLAIN", "bob")).to_bytes(4) + message)
        assert client.closed_by_peer()

    seen = site.gateway.logs() + json.dumps(site.gateway.audit_events())
    seen += site.gateway.get("/metrics")[1]
    assert "closed a connection" in seen
    for secret in *map(password, USERS), "not-her-secret", jwt.split(".")[1], "n=alice", "Bearer":
        assert secret not in seen


@pytest.fixture(scope="module")
def brief(secured, start_module_gateway):
    """Every session here lasts two seconds, the gateway's own too."""
    site = Site(secured)
    where = "id <> -1 AND id <> -2 AND id <> -3 AND id <> -9"  # One condition for each producer.
    site.start(start_module_gateway, "REAUTH", plugins=[site.rule(where)])
    return site


def test_clients_log_in_again_under_load_while_records_are_dropped(brief, drivers):
    kinds = [("Java", "SCRAM-SHA-256"), ("librdkafka", "PLAIN"), ("librdkafka", "OAUTHBEARER")]
    before = brief.ends()
    producers = [
        drivers(client).producer(
            brief.gateway.bootstrap, "idempotent", settings=alice_for(client, brief.secured, how)
        )
        for client, how in kinds
    ]
    sent = [[] for _ in producers]

    def logged_in_again(index):
        """Whether one connection of that producer has had drops for longer than a session."""
        spans = {}
        for event in brief.gateway.audit_events():
            if f"id <> {-index - 1}" in str(event["eventData"]["failedConditions"]):
                when = datetime.fromisoformat(event["time"])
                spans.setdefault(event["connection"]["remoteAddress"], []).append(when)
        return any(s[-1] - s[0] > timedelta(milliseconds=1.25 * SESSION_MS) for s in spans.values())

    def load():
        for index, producer in enumerate(producers):
            numbers = [next(_numbers) for _ in range(30)]
            records = [b'{"id":%d,"n":%d}' % (n if n % 7 else -index - 1, n) for n in numbers]
            producer.send(brief.topic, records)
            sent[index] += records
        return all(map(logged_in_again, range(len(producers))))

    wait_until(load, "each producer to outlive a session on one connection")
    for producer in producers:
        with producer:
            assert {outcome.error for outcome in producer.flush()} == {None}

    stored = brief.kafka.values(brief.topic)[before["topic"] :]
    for records in sent:
        own = set(records)
        assert [value for value in stored if value in own] == [r for r in records if b"-" not in r]
    dropped = {record for records in sent for record in records if b"-" in record}
    assert set(brief.kafka.values(brief.letters)[before["letters"] :]) == dropped
    assert {event["userName"] for event in brief.gateway.audit_events()} == {"alice"}


def test_an_expired_session_gets_no_more_dead_letters(brief):
    minor = batch([b'{"id":-9}'])
    with brief.connect("alice") as client:
        expiry = time.monotonic() + SESSION_MS / 1000
        assert not client.produce(brief.topic, minor).error_code
        before = settled(brief)
        wait_until(lambda: time.monotonic() > expiry, "the session to expire")
        with pytest.raises(ConnectionError):
            client.produce(brief.topic, minor)

    assert settled(brief) == before
