"""`dqgate run --workers N`."""

import json
import os
import signal
import subprocess
import sys

import pytest
from confluent_kafka import Producer

from tests.support.gateway import sql_rule
from tests.support.waiting import wait_until


def events(gateway, name):
    lines = [line for line in gateway.logs().split("\n")[:-1] if line.startswith("{")]
    return [event for event in map(json.loads, lines) if event["event"] == name]


def workers(gateway):
    return [event["pid"] for event in events(gateway, "started a worker")]


def start(start_gateway, plugins):
    gateway = start_gateway(plugins, flags=["--workers", "2"])
    wait_until(lambda: len(events(gateway, "serving")) == 2, "both workers")
    return gateway


def send(producer, topic, ages):
    errors = []
    for age in ages:
        producer.produce(topic, b'{"age": %d}' % age, on_delivery=lambda e, _: errors.append(e))
    assert producer.flush(60) == 0
    assert errors == [None] * len(ages)


def test_workers_share_ports_and_metrics_and_a_dead_one_is_replaced(kafka, start_gateway):
    topic, letters = kafka.create_topic(), kafka.create_topic()
    rule = sql_rule(topic, action="BLOCK_ONLY_INVALID_RECORDS", deadLetterTopic=letters)
    gateway = start(start_gateway, [rule])
    config = {"bootstrap.servers": gateway.bootstrap, "enable.idempotence": True, "log_level": 0}
    producers = [Producer(config) for _ in range(6)]

    expected = []
    for round_, victim in enumerate([None, *workers(gateway)], 1):
        if victim:
            os.kill(victim, signal.SIGKILL)
        for number, producer in enumerate(producers):
            ages = [100 * round_ + number, 1000 * round_ + number]
            send(producer, topic, [ages[0], 5, ages[1]])
            expected += ages
        # Whichever worker answers, it counts for all of them, the dead included.
        counts = {gateway.metric("dqgate_records_total", outcome="valid") for _ in range(8)}
        assert counts == {len(expected)}
        wait_until(lambda n=round_: len(events(gateway, "serving")) == n + 1, "a new worker")

    assert [record.json["age"] for record in kafka.read(topic)] == expected
    assert len(kafka.read(letters)) == len(gateway.audit_events()) >= 18
    for producer in producers:
        producer.close()
    wait_until(lambda: gateway.metric("dqgate_connections") == 0, "connections to be forgotten")

    command = ["run", "--bootstrap", kafka.bootstrap, "--workers", "2", "--port", str(gateway.port)]
    second = subprocess.run(
        [sys.executable, "-m", "dqgate", *command], capture_output=True, timeout=60
    )
    assert second.returncode == 2
    assert b"can't listen" in second.stderr

    gateway.signal(signal.SIGHUP)
    assert gateway.terminate() == 0
    assert len(workers(gateway)) == 4
    with pytest.raises(ProcessLookupError):
        os.killpg(gateway.process.pid, 0)


def test_workers_end_with_their_supervisor(start_gateway):
    gateway = start(start_gateway, [])
    gateway.signal(signal.SIGKILL)
    wait_until(lambda: len(events(gateway, "stopping")) == 2, "the workers to stop")
    wait_until(lambda: not gateway.ready(), "the port to close")


def test_a_bad_rule_stops_the_start_with_its_cause(start_gateway):
    with pytest.raises(RuntimeError, match=r"(?s)status 2.*error: .*action"):
        start_gateway([sql_rule("users", action="BLOK")], flags=["--workers", "2"])
