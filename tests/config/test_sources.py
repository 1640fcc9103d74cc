import re
from pathlib import Path

import pytest

from dqgate.config.sources import load_settings
from dqgate.plugin import ConfigError

BOOTSTRAP = {"KAFKA_BOOTSTRAP_SERVERS": "k:9092"}
SASL = {**BOOTSTRAP, "KAFKA_SECURITY_PROTOCOL": "SASL_SSL"}
JAAS = "KAFKA_SASL_JAAS_CONFIG"


@pytest.fixture
def load(tmp_path):
    def load(text="", environ=BOOTSTRAP, **flags):
        (tmp_path / "gateway.yml").write_text(text)
        return load_settings(tmp_path / "gateway.yml", flags, environ)

    return load


def test_flags_beat_the_environment_which_beats_the_file(load):
    settings = load(
        "port: 1\nhttp_port: 1\nminBrokerId: 1\nworkers: 1",
        {
            **BOOTSTRAP,
            "GATEWAY_HTTP_PORT": "2",
            "GATEWAY_MIN_BROKERID": "2",
            "GATEWAY_PORT_START": "",
        },
        min_broker_id=0,
        port=None,
        embedded=False,
        plugins=(),
    )
    assert (settings.port, settings.http_port, settings.min_broker_id) == (1, 2, 0)


def test_blocks_merge_key_by_key(load):
    settings = load("kafka: {securityProtocol: SSL, username: u, password: p}", SASL)
    assert (settings.kafka.security_protocol, settings.kafka.username) == ("SASL_SSL", "u")


def test_a_later_source_chooses_between_bootstrap_and_embedded(load):
    assert load(embedded=True).bootstrap is None
    assert not load("embedded: true").embedded


def test_conduktors_variables_are_read():
    environ = {
        "KAFKA_BOOTSTRAP_SERVERS": "PLAINTEXT://a:1, [::1]:2",
        "GATEWAY_ADVERTISED_HOST": "gateway",
        "GATEWAY_BIND_HOST": "0.0.0.0",
        "GATEWAY_PORT_START": "7000",
        "GATEWAY_AUDIT_LOG_TOPIC": "audit",
        "GATEWAY_ADMIN_API_USERS": "[{username: a, password: 007, admin: true}, "
        '{"username": "b", "password": "x,y"}]',
    }
    settings = load_settings(None, {}, environ)
    assert (settings.bootstrap, settings.advertised_host) == ("a:1,[::1]:2", "gateway")
    assert (settings.bind, settings.port, settings.audit_topic) == ("0.0.0.0", 7000, "audit")
    users = [(u.username, u.password.get_secret_value(), u.admin) for u in settings.api_users]
    assert users == [("a", "007", True), ("b", "x,y", False)]


@pytest.mark.parametrize(
    ("options", "password"),
    [
        ('username="me" password="a b;c";', "a b;c"),
        ("password='it\\'s'\n  username = 'me'", "it's"),
        ('username=me password="q\\"\\\\" ;', 'q"\\'),
    ],
)
def test_a_jaas_line_gives_the_login(load, options, password):
    line = f"org.apache.kafka.common.security.scram.ScramLoginModule required {options}"
    kafka = load("", {**SASL, "KAFKA_SASL_MECHANISM": "SCRAM-SHA-512", JAAS: line}).kafka
    assert (kafka.username, kafka.password.get_secret_value()) == ("me", password)
    assert kafka.sasl_mechanism == "SCRAM-SHA-512"


def test_oauth_client_credentials_come_from_jaas(load):
    environ = {
        **SASL,
        "KAFKA_SASL_MECHANISM": "OAUTHBEARER",
        "KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL": "https://idp.example/token",
        JAAS: 'OAuthBearerLoginModule required clientId="id" clientSecret="s";',
    }
    oauth = load("", environ).kafka.oauth
    assert (oauth.token_url, oauth.client_id) == ("https://idp.example/token", "id")


def test_paths_in_a_file_are_relative_to_it_and_variables_expand(load, tmp_path):
    settings = load("plugins: rules\nauditLog: ${LOG}", {**BOOTSTRAP, "LOG": "a.jsonl"})
    assert (settings.plugins, settings.audit_log) == ((tmp_path / "rules",), tmp_path / "a.jsonl")
    assert load("plugins: rules", plugins=(Path("x"),)).plugins == (Path("x"),)


@pytest.mark.parametrize(
    ("text", "environ", "message"),
    [
        ("prot: 1", {}, "gateway.yml: prot: unknown key; did you mean 'port'?"),
        ("limits: {conections: 1}", {}, "limits.conections: unknown key; did you mean 'connec"),
        ("logLevel: warn", {}, "logLevel: unknown value 'warn'; did you mean 'warning'?"),
        ("port: 1\nport: 2", {}, "line 2, column 1: not valid YAML: found duplicate key"),
        ("httpPort: 1\nhttp_port: 2", {}, "the key 'httpPort' is given twice"),
        ("port:", {}, "port: has no value"),
        ("- 1", {}, "should be one mapping of settings"),
        ("pluginClass: x", {}, "is a plugin file; pass it with --plugins"),
        ("bind: ${NOPE}", {}, "gateway.yml: bind: the environment variable NOPE is not set"),
        ("port: 8888", {}, "httpPort: must differ from port"),
        ("tls: {certFile: no.pem}", {}, "gateway.yml: tls.certFile: no such file"),
        ("rulesTopic: _dqgate_journal", {}, "rulesTopic: must differ from journal.topic"),
        ("kafka: {username: u, password: hunter2}", {}, "PLAINTEXT ignores the login"),
        ("apiUsers: [{username: a, password: ''}]", {}, "apiUsers[0].password: can't be empty"),
        ("apiUsers: [{username: a, password: *hunter2}]", {}, "needs quotes"),
        ("port: 1", {"GATEWAY_PORT_START": "x"}, "GATEWAY_PORT_START: port: should be a whole"),
        ("", {"KAFKA_BOOTSTRAP_SERVERS": ""}, "no cluster is named"),
        (
            "",
            {"KAFKA_BOOTSTRAP_SERVERS": "k"},
            "KAFKA_BOOTSTRAP_SERVERS: bootstrap: should be HOST",
        ),
        ("", {"GATEWAY_ADVERTISED_HOST": "g:6969"}, "should be a host alone"),
        ("", SASL, "KAFKA_SECURITY_PROTOCOL: kafka.securityProtocol: SASL_SSL needs a login"),
        ("", {JAAS: "password=hunter2"}, f"{JAAS}: should read MODULE required"),
        ("", {JAAS: "Krb5LoginModule required;"}, "Krb5LoginModule is not supported"),
        ("", {"GATEWAY_ADMIN_API_USERS": "[{password: hunter2"}, "not valid YAML"),
        ("", {"GATEWAY_ADMIN_API_USERS": "[{username: a, password:hunter2}]"}, "a space after"),
    ],
)
def test_an_error_names_its_source_key_and_cause_but_no_secret(load, text, environ, message):
    with pytest.raises(ConfigError, match=re.escape(message)) as error:
        load(text, {**BOOTSTRAP, **environ})
    assert "hunter2" not in str(error.value)
