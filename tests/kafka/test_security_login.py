"""The gateway's own login."""

import asyncio
import json
import time

import pytest
import uvloop
from aiokafka.protocol.metadata import MetadataRequest

from dqgate.cluster import Cluster, LoginFailed, NewTopic, TopicWriter
from dqgate.cluster.connections import Connections
from dqgate.config.settings import KafkaSettings
from dqgate.plugin import NewRecord, Unavailable
from dqgate.protocol.addresses import Address
from tests.support.command import dqgate
from tests.support.issuer import CLIENT_ID, CLIENT_SECRET, Issuer
from tests.support.records import user
from tests.support.secured import SESSION_MS, password, token
from tests.support.site import Site, with_cluster

MODULES = "org.apache.kafka.common.security"


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def topic(secured):
    """Only the gateway's user may write to it."""
    topic = secured.kafka.create_topic()
    secured.allow("gateway", topic, "WRITE")
    return topic


def write(cluster, topic, value=b"a"):
    return TopicWriter(cluster, topic, NewTopic()).write([NewRecord(value=value)])


def by_token(secured, oauth):
    login = {"securityProtocol": "SASL_SSL", "caFile": str(secured.authority.ca_file)}
    return login | {"saslMechanism": "OAUTHBEARER", "oauth": oauth}


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [("SASL", "PLAIN"), ("SASL", "SCRAM-SHA-256"), ("CLEAR", "SCRAM-SHA-512")],
)
def test_it_logs_in_with_a_password_and_says_when_that_is_wrong(
    secured, topic, listener, mechanism
):
    address = secured.address(0, listener)
    login = secured.gateway_login("gateway", listener) | {"saslMechanism": mechanism}
    with_cluster(address, login, lambda cluster: write(cluster, topic))
    assert secured.kafka.values(topic) == [b"a"]

    with pytest.raises(LoginFailed, match=f"can't log in to {address}: Authentication failed"):
        with_cluster(address, login | {"password": "wrong"}, Cluster.refresh)


def test_a_token_file_is_read_anew_for_each_login(secured, topic, tmp_path):
    file = tmp_path / "token"
    file.write_text(token("gateway", -60))

    async def work(cluster):
        with pytest.raises(LoginFailed, match=r"refuses the token .*invalid_token"):
            await write(cluster, topic, b"expired")
        file.write_text(token("gateway") + "\n")
        await write(cluster, topic, b"rotated")

    with_cluster(secured.address(0, "SASL"), by_token(secured, {"tokenFile": file}), work)
    assert secured.kafka.values(topic) == [b"rotated"]


def test_no_request_fails_when_sessions_and_tokens_expire(secured, topic, issuer):
    """`Connections` never retries, so a request on an expired session would raise."""
    issuer.life_s = 2 * SESSION_MS / 1000
    login = KafkaSettings.model_validate(by_token(secured, issuer.oauth()))
    address = Address.parse(secured.address(0, "REAUTH"))

    async def work():
        connections, until = Connections(login), time.monotonic() + 1.2 * SESSION_MS / 1000
        try:
            while time.monotonic() < until or len(issuer.granted) < 2:
                answer = await connections.send(address, MetadataRequest([topic], False))
                assert answer.topics[0][0] == 0
        finally:
            connections.close()

    asyncio.run(asyncio.wait_for(work(), 60))


@pytest.mark.parametrize(
    ("listener", "login", "cause"),
    [
        ("SASL", {}, r"listener is PLAINTEXT \(kafka.securityProtocol\)"),
        ("CLEAR", {}, r"listener is PLAINTEXT \(kafka.securityProtocol\)"),
        ("CLIENT", {"securityProtocol": "SSL"}, r"listener is SSL \(kafka.securityProtocol\)"),
        (
            "CLIENT",
            {"securityProtocol": "SASL_PLAINTEXT", "username": "a", "password": "b"},
            "doesn't use SASL; check kafka.securityProtocol",
        ),
    ],
)
def test_the_wrong_protocol_for_a_listener_is_named(secured, listener, login, cause):
    async def one_attempt():
        connections = Connections(KafkaSettings.model_validate(login))
        address = Address.parse(secured.address(0, listener))
        try:
            await connections.send(address, MetadataRequest([], False))
        finally:
            connections.close()

    with pytest.raises(Unavailable, match=cause):
        uvloop.run(one_attempt())


def conduktors_variables(mechanism, module, options):
    return {
        "KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
        "KAFKA_SASL_MECHANISM": mechanism,
        "KAFKA_SASL_JAAS_CONFIG": f"{MODULES}.{module} required {options};",
    }


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "OAUTHBEARER"])
def test_conduktors_variables_log_it_in(secured, start_gateway, issuer, mechanism):
    if mechanism == "OAUTHBEARER":
        options = f'clientId="{CLIENT_ID}" clientSecret="{CLIENT_SECRET}"'
        env = conduktors_variables(mechanism, "oauthbearer.OAuthBearerLoginModule", options)
        env["KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL"] = issuer.url
    else:
        options = f'username="gateway" password="{password("gateway")}"'
        env = conduktors_variables(mechanism, "scram.ScramLoginModule", options)
    site = Site(secured)
    gateway = site.start(start_gateway, env=env, kafka={"caFile": str(secured.authority.ca_file)})

    with site.connect("alice") as client:
        assert not client.produce(site.topic, site.mixed_batch()).error_code
    assert site.kafka.values(site.letters) == [user(2, valid=False)]
    assert len(issuer.granted) == (mechanism == "OAUTHBEARER")
    for secret in password("gateway"), CLIENT_SECRET, *issuer.granted:
        assert secret not in gateway.logs()


def test_a_wrong_password_exits_with_the_cause(secured, start_gateway):
    config = {"logLevel": "debug", "kafka": secured.gateway_login() | {"password": "not-the-one"}}
    with pytest.raises(RuntimeError, match="exited with status 2") as raised:
        start_gateway(bootstrap=secured.address(0, "SASL"), config=config)

    assert "Invalid username or password" in str(raised.value)
    assert "not-the-one" not in str(raised.value)
    assert "Traceback" not in str(raised.value)


def test_a_mechanism_that_the_broker_lacks_is_answered_with_those_it_has(secured):
    login = KafkaSettings.model_validate(secured.gateway_login())
    lacking = login.model_copy(update={"sasl_mechanism": "SCRAM-SHA-1"})  # It has all of ours.
    with pytest.raises(LoginFailed, match=r"offers only OAUTHBEARER, PLAIN, .*kafka.saslMechanism"):
        with_cluster(secured.address(0, "SASL"), lacking, Cluster.refresh)


def test_a_command_says_why_it_got_no_token(secured, issuer, topic, tmp_path):
    config = tmp_path / "config.json"
    login = by_token(secured, issuer.oauth(clientSecret="not-the-one")) | {"timeoutMs": 500}
    config.write_text(json.dumps({"bootstrap": secured.address(0, "SASL"), "kafka": login}))
    ran = dqgate("dlq", "list", topic, "--config", config)

    assert ran.status == 2
    assert "status 401; check clientId" in ran.err
    assert "not-the-one" not in ran.err
