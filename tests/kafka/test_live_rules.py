"""Rules that change while the gateway serves: by file, by signal and by the API."""

import base64
import http.client
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

from tests.support.gateway import sql_rule
from tests.support.kafka import unique
from tests.support.ports import HOST
from tests.support.raw import RawClient, batch
from tests.support.records import Message, user
from tests.support.waiting import wait_until

V2 = "/gateway/v2/interceptor"
USERS = {"GATEWAY_ADMIN_API_USERS": "[{username: ops, password: secret, admin: true}]"}
ACCEPTED, POLICY_VIOLATION = 0, 44


def api(gateway, method, path=V2, body=None):
    connection = http.client.HTTPConnection(HOST, gateway.http_port, timeout=60)
    login = {"Authorization": "Basic " + base64.b64encode(b"ops:secret").decode()}
    try:
        connection.request(method, path, body and json.dumps(body), login)
        response = connection.getresponse()
        return response.status, json.loads(response.read() or "null")
    finally:
        connection.close()


def send_a_minor(client, topic):
    return client.produce(topic, batch([user(0, valid=False)])).error_code


def answer_to_a_minor(gateway, topic):
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        return send_a_minor(client, topic)


def stored_rules(gateway):
    return gateway.metric("dqgate_rules", source="api")


@pytest.fixture(scope="module")
def gateway(start_module_gateway):
    return start_module_gateway(env=USERS)


def test_one_connection_lives_through_good_and_bad_reloads(kafka, gateway):
    topic = kafka.create_topic()

    def reloading(result, change):
        def count():
            return gateway.metric("dqgate_rule_reloads_total", source="file", result=result)

        before = count()
        change()
        wait_until(lambda: count() > before, f"a reload with the result {result}")

    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        assert send_a_minor(client, topic) == ACCEPTED
        reloading("success", lambda: gateway.write_plugins([sql_rule(topic)]))
        assert send_a_minor(client, topic) == POLICY_VIOLATION

        reloading("failure", lambda: gateway.write_plugins([sql_rule(topic, acton="MARK")]))
        assert send_a_minor(client, topic) == POLICY_VIOLATION
        assert gateway.metric("dqgate_rules_stale", source="file") == 1
        assert "did you mean 'action'" in gateway.logs()

        reloading("success", lambda: gateway.write_plugins([sql_rule(topic, "age > 5")]))
        reloading("success", lambda: gateway.signal(signal.SIGHUP))
        assert send_a_minor(client, topic) == ACCEPTED
        assert gateway.metric("dqgate_rules_stale", source="file") == 0
    assert len(kafka.read(topic)) == 2


def test_a_replica_follows_the_api_and_a_restart_keeps_its_rules(kafka, start_gateway):
    topic, config = kafka.create_topic(), {"rulesTopic": unique("_rules")}
    first, replica = start_gateway(config=config, env=USERS), start_gateway(config=config)
    assert config["rulesTopic"] not in kafka.topics()

    assert api(first, "PUT", body=sql_rule(topic))[1]["upsertResult"] == "CREATED"
    assert answer_to_a_minor(first, topic) == POLICY_VIOLATION
    wait_until(lambda: stored_rules(replica), "the replica to follow")
    assert answer_to_a_minor(replica, topic) == POLICY_VIOLATION
    assert api(replica, "GET")[0] == 403

    (record,) = kafka.read(config["rulesTopic"])
    assert (json.loads(record.key), record.json["format"]) == ([topic, None], 1)
    (described,) = kafka.admin.describe_configs(
        [ConfigResource("topic", config["rulesTopic"])]
    ).values()
    assert described.result()["cleanup.policy"].value == "compact"

    first.restart()
    assert answer_to_a_minor(first, topic) == POLICY_VIOLATION
    assert kafka.read(topic) == []

    assert api(first, "DELETE", f"{V2}/{topic}")[0] == 204
    wait_until(lambda: not stored_rules(replica), "the replica to follow")
    assert answer_to_a_minor(replica, topic) == ACCEPTED


def test_no_client_is_served_until_every_stored_rule_is_in_force(kafka, start_gateway):
    topic, rules_topic = (
        kafka.create_topic(),
        kafka.create_topic(config={"cleanup.policy": "compact"}),
    )
    gateway = start_gateway(config={"rulesTopic": rules_topic}, env=USERS)
    gateway.kill()
    from_a_later_release = Message(b'{"format": 2}', json.dumps([topic, None]).encode())
    with RawClient.to_leader(kafka.bootstrap, rules_topic) as broker:
        assert broker.produce(rules_topic, batch([from_a_later_release])).error_code == ACCEPTED

    gateway.start(wait=False)
    wait_until(lambda: "is stored in format 2" in gateway.logs(), "the complaint")
    assert (gateway.get("/health/live")[0], gateway.get("/health/ready")[0]) == (200, 503)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, gateway.port))

    assert api(gateway, "PUT", body=sql_rule(topic))[1]["upsertResult"] == "UPDATED"
    wait_until(gateway.ready, "the gateway to be ready")
    assert answer_to_a_minor(gateway, topic) == POLICY_VIOLATION


def test_workers_on_the_embedded_broker_share_stored_rules(start_gateway):
    gateway = start_gateway(bootstrap=None, flags=["--workers", "2"], env=USERS)
    assert api(gateway, "PUT", body=sql_rule("users"))[0] == 200
    wait_until(lambda: gateway.logs().count("followed the rules topic") == 2, "both workers")
    assert stored_rules(gateway) == 1


class Load:
    """An idempotent producer that numbers its records, of which every third is invalid."""

    def __init__(self, bootstrap, topic):
        self.sent = 0
        self.reports = {}
        self.errors = []
        self.stop = threading.Event()
        self._topic = topic
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "batch.num.messages": 20,
                "error_cb": self.errors.append,
            }
        )

    def run(self):
        while not self.stop.is_set():
            if len(self._producer) < 300:
                self._producer.produce(
                    self._topic,
                    user(self.sent, valid=self.sent % 3 > 0),
                    partition=self.sent % 2,
                    on_delivery=partial(self._report, self.sent),
                )
                self.sent += 1
            else:
                self._producer.poll(0.01)
        assert self._producer.flush(60) == 0

    def keep_going(self):
        """The numbers of records that are both sent and answered during this call."""
        numbers = range(self.sent + 1, self.sent + 600)
        wait_until(lambda: all(n in self.reports for n in numbers), "more acknowledgements")
        return set(numbers)

    def _report(self, number, error, _):
        self.reports[number] = error


@pytest.mark.parametrize("by", ["file", "api"])
def test_going_from_audit_to_blocking_and_back_under_load_loses_no_record(kafka, gateway, by):
    topic, letters = kafka.create_topic(partitions=2), kafka.create_topic()

    def switch_to(action):
        rule = sql_rule(topic, action=action, deadLetterTopic=letters)
        if by == "api":
            assert api(gateway, "PUT", body=rule)[0] == 200
        else:
            gateway.write_plugins([rule])

        def in_force():
            rules = json.loads(gateway.get("/status/data")[1])["rules"]
            return (topic, action) in [(rule["name"], rule["action"]) for rule in rules]

        wait_until(in_force, action)

    switch_to("AUDIT_LOG_ONLY")
    load = Load(gateway.bootstrap, topic)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(load.run)
        try:
            audited = load.keep_going()
            switch_to("BLOCK_ONLY_INVALID_RECORDS")
            enforced = load.keep_going()
            switch_to("AUDIT_LOG_ONLY")
            audited |= load.keep_going()
        finally:
            load.stop.set()
        running.result()

    assert (load.reports, load.errors) == (dict.fromkeys(range(load.sent)), [])
    stored = kafka.read(topic)
    for partition in (0, 1):
        ids = [record.json["id"] for record in stored if record.partition == partition]
        assert ids == sorted(set(ids))
    kept, invalid = {record.json["id"] for record in stored}, set(range(0, load.sent, 3))
    lettered = kafka.read(letters, at_least=len(invalid))
    dropped = {r.json["id"] for r in lettered if r.header("dqgate.action") != "AUDIT_LOG_ONLY"}
    assert sorted(record.json["id"] for record in lettered) == sorted(invalid)
    assert kept == set(range(load.sent)) - dropped
    assert audited <= kept
    assert enforced & dropped == enforced & invalid
