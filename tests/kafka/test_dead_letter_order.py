"""Dead letters keep their records' order, since a replay sends them back in theirs."""

import json

from tests.support.gateway import GatewayProcess, sql_rule
from tests.support.guarded import DROP
from tests.support.kafka import unique
from tests.support.raw import RawClient, batch, produce_request, results


def test_letters_keep_their_order_across_rules_and_pipelined_batches(kafka, tmp_path):
    topic, letters = unique(), unique("dead")
    kafka.create_topics([topic, letters])
    rules = [
        sql_rule(topic, f"{field} > 0", name=field, action=DROP, deadLetterTopic=letters)
        for field in "ab"
    ]
    # Each batch's letters take two writes.
    values = [
        json.dumps({"n": n, "a": 1 - n % 2, "b": n % 2, "pad": "x" * 90_000}).encode()
        for n in range(40)
    ]
    with (
        GatewayProcess(tmp_path, kafka.bootstrap, rules) as gateway,
        RawClient.to_leader(gateway.bootstrap, topic) as client,
    ):
        for start in range(0, 40, 10):
            data = batch(values[start : start + 10], codec="zstd")
            client.send(produce_request({(topic, 0): data}))
        assert [results(client.receive())[topic, 0].error_code for _ in range(4)] == [0] * 4
    assert [json.loads(each.value)["n"] for each in kafka.read(letters)] == list(range(40))


def test_letters_keep_their_order_behind_a_batch_that_has_some_for_another_topic(kafka, tmp_path):
    topic, letters = unique(), {field: unique("dead") for field in "ab"}
    kafka.create_topics([topic, letters["b"]])  # The first write waits for the other to be made.
    rules = [
        sql_rule(topic, f"{field} > 0", name=field, action=DROP, deadLetterTopic=letters[field])
        for field in "ab"
    ]
    values = [json.dumps({"n": n, "a": n, "b": int(n == 0)}).encode() for n in range(3)]
    with (
        GatewayProcess(tmp_path, kafka.bootstrap, rules) as gateway,
        RawClient.to_leader(gateway.bootstrap, topic) as client,
    ):
        for part in values[:2], values[2:]:
            client.send(produce_request({(topic, 0): batch(part)}))
        assert [results(client.receive())[topic, 0].error_code for _ in range(2)] == [0, 0]
    assert kafka.values(letters["b"]) == values[1:]
