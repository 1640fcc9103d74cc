"""The least ACLs that the gateway needs, and what happens without each: docs/security.md."""

import base64
import http.client
import json

import pytest
from kio.schema.errors import ErrorCode

from tests.support.gateway import sql_rule
from tests.support.kafka import unique
from tests.support.ports import HOST
from tests.support.raw import batch
from tests.support.records import user
from tests.support.site import Site
from tests.support.waiting import wait_until

OPS = [{"username": "ops", "password": "secret", "admin": True}]


def advice(topic, right):
    return f"{topic}; grant the gateway's user {right} on it"


def wait_for_log(gateway, text):
    wait_until(lambda: text in gateway.logs(), f"{text!r} in the log")


def put_rule(gateway):
    rule = sql_rule(unique())
    resource = {
        "apiVersion": "gateway/v2",
        "kind": "Interceptor",
        "metadata": {"name": rule.pop("name")},
        "spec": rule,
    }
    connection = http.client.HTTPConnection(HOST, gateway.http_port, timeout=60)
    login = {"Authorization": "Basic " + base64.b64encode(b"ops:secret").decode()}
    try:
        connection.request("PUT", "/gateway/v2/interceptor", json.dumps(resource), login)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def resume(site, client):
    """Drop a record, restart the gateway, and go on with that producer. Returns the error."""
    producer = {"producer_id": client.new_producer_id(), "epoch": 0}
    first = batch([user(1), user(2, valid=False)], sequence=0, **producer)
    assert not client.produce(site.topic, first).error_code
    site.kafka.read(site.audit, at_least=1)
    site.gateway.restart()
    with site.connect("alice") as again:
        second = batch([user(3, valid=False), user(4)], sequence=2, **producer)
        return again.produce(site.topic, second).error_code


def test_the_least_rights_suffice_for_topics_made_beforehand(secured, start_gateway):
    site = Site(secured, rules=("READ", "WRITE"))
    gateway = site.start(start_gateway, apiUsers=OPS)

    assert put_rule(gateway)[0] == 200
    with site.connect("alice") as client:
        assert not resume(site, client)

    assert site.kafka.values(site.topic) == [user(1), user(4)]
    assert site.kafka.values(site.letters) == [user(2, valid=False), user(3, valid=False)]
    assert len(site.kafka.read(site.audit, at_least=2)) == 2
    assert len(site.kafka.read(site.rules)) == 1
    assert {json.loads(line)["level"] for line in gateway.logs().splitlines()} <= {"debug", "info"}


def test_a_missing_topic_needs_create_and_a_grant_needs_no_restart(secured, start_gateway):
    missing = ("letters", "journal", "audit", "rules")
    site = Site(secured, missing=missing, rules=("READ", "WRITE"))
    gateway = site.start(start_gateway, apiUsers=OPS)
    create = "grant the gateway's user CREATE on it, or create it beforehand"

    with site.connect("alice") as client:
        refusal = client.produce(site.topic, site.mixed_batch())
        assert refusal.error_code
        wait_for_log(gateway, create)
        status, body = put_rule(gateway)
        assert status == 503 and create in body
        assert site.kafka.values(site.topic) == []
        assert not site.kafka.topics() & {site.names[role] for role in missing}

        for role in missing:
            secured.allow("gateway", site.names[role], "CREATE")
        assert not client.produce(site.topic, site.mixed_batch()).error_code
        assert put_rule(gateway)[0] == 200

    wait_until(lambda: all(site.ends().values()), "a record in every topic")


def test_each_missing_right_is_named_until_it_is_granted(secured, start_gateway):
    site = Site(secured, journal=(), letters=(), audit=(), topic=())
    watched = secured.kafka.create_topic()
    secured.allow("alice", watched, "WRITE")
    watching = sql_rule(watched, action="AUDIT_LOG_ONLY", deadLetterTopic=site.letters)
    gateway = site.start(start_gateway, plugins=[site.rule(), watching], apiUsers=OPS)
    minor = user(0, valid=False)

    with site.connect("alice") as client:
        # With no READ on the journal, only producers that aren't idempotent get through.
        wait_for_log(gateway, advice(site.journal, "READ"))
        clean = batch([user(0)], producer_id=client.new_producer_id(), epoch=0, sequence=0)
        assert client.produce(watched, clean).error_code == ErrorCode.not_enough_replicas
        assert not client.produce(site.topic, batch([user(0)])).error_code
        secured.allow("gateway", site.journal, "READ")
        assert not client.produce(watched, clean).error_code

        # With no WRITE on the dead-letter topic, a blocking rule rejects and the others forward.
        refusal = client.produce(site.topic, site.mixed_batch())
        assert refusal.error_code == ErrorCode.policy_violation
        assert advice(site.letters, "WRITE") in refusal.error_message
        assert not client.produce(watched, batch([minor])).error_code
        assert site.kafka.values(watched) == [user(0), minor]
        assert gateway.metric("dqgate_dead_letter_failures_total") == 2
        secured.allow("gateway", site.letters, "WRITE")

        # With no WRITE on the audit topic, events reach only the file.
        wait_for_log(gateway, advice(site.audit, "WRITE"))
        assert gateway.metric("dqgate_audit_failures_total")
        assert gateway.audit_events(watched)

        # With no WRITE on the journal, an idempotent batch that needs a drop must come again.
        mixed = site.mixed_batch()
        assert client.produce(site.topic, mixed).error_code == ErrorCode.not_enough_replicas
        wait_for_log(gateway, advice(site.journal, "WRITE"))
        assert site.kafka.values(site.topic) == [user(0)]
        secured.allow("gateway", site.journal, "WRITE")

        # With no READ on the guarded topic, it warns and carries on.
        assert not client.produce(site.topic, mixed).error_code
        assert site.kafka.values(site.topic) == [user(0), user(1)]
        wait_for_log(gateway, "give the gateway READ on the topic")

    status, body = put_rule(gateway)
    assert status == 503 and advice(site.rules, "WRITE") in body


def test_the_rules_topic_needs_read_unless_stored_rules_are_off(secured, start_gateway):
    site = Site(secured, rules=(), journal=())
    with pytest.raises(RuntimeError, match="exited with status 2") as raised:
        site.start(start_gateway)
    assert f"{advice(site.rules, 'READ')}, or set storedRules: false" in str(raised.value)

    gateway = site.start(start_gateway, storedRules=False, journal={"enabled": False})
    with site.connect("alice") as client:
        assert not client.produce(site.topic, site.mixed_batch()).error_code
    assert site.kafka.values(site.topic) == [user(1)]
    assert "grant" not in gateway.logs()
