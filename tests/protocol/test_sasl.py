"""A connection has a user's name only once the broker has accepted it."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kio.schema.errors import ErrorCode

from dqgate.protocol.sasl import Login
from tests.protocol.messages import response_frame, response_schema
from tests.support.raw import encode, request

REFUSED = ErrorCode.sasl_authentication_failed
NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=9)
VERSIONS = st.integers(0, 2)


def converse(login, mechanism, *steps, version=2):
    """Each step is a token, and the broker's reply or error. Returns the name after each."""
    login.handshake(encode(request("sasl_handshake", 1, mechanism=mechanism)))
    schema, names = response_schema("sasl_authenticate", version), []
    for token, reply in steps:
        error, reply = (reply, b"") if reply is REFUSED else (ErrorCode.none, reply)
        answer = {"error_code": error, "error_message": None, "auth_bytes": reply}
        asked = encode(request("sasl_authenticate", version, auth_bytes=token))
        login.exchange(asked, response_frame(schema(**answer)), version)
        names.append(login.username)
    return names


def scram(name, last_reply=b"v=signature"):
    escaped = name.replace("=", "=3D").replace(",", "=2C")
    return (f"n,,n={escaped},r=nonce".encode(), b"r=nonce,s=salt,i=4096"), (b"p=proof", last_reply)


def bearer(claims):
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).rstrip(b"=")
    return b"n,,\x01auth=Bearer header." + payload + b".signature\x01\x01"


@given(NAMES, VERSIONS)
def test_plain_names_who_logged_in(name, version):
    token = f"\0{name}\0password".encode()
    assert converse(Login("sub"), "PLAIN", (token, b""), version=version) == [name]


@given(NAMES | st.sampled_from(["a,b=c", "=2C", "n=x"]), VERSIONS, st.sampled_from([256, 512]))
def test_scram_names_nobody_until_the_proof_is_accepted(name, version, bits):
    names = converse(Login("sub"), f"SCRAM-SHA-{bits}", *scram(name), version=version)
    assert names == [None, name]


@given(NAMES, VERSIONS)
def test_a_bearer_token_names_the_configured_claim(name, version):
    token = bearer({"sub": "other", "email": name})
    assert converse(Login("email"), "OAUTHBEARER", (token, b""), version=version) == [name]


@pytest.mark.parametrize(
    ("mechanism", "steps"),
    [
        ("PLAIN", [(b"\0alice\0wrong", REFUSED)]),
        ("PLAIN", [(b"\0alice\0wrong", REFUSED), (b"", b"")]),
        ("SCRAM-SHA-256", scram("alice", REFUSED)),
        ("SCRAM-SHA-256", scram("alice", b"e=invalid-proof")),
        ("OAUTHBEARER", [(bearer({"sub": "alice"}), b'{"status":"invalid"}'), (b"\x01", REFUSED)]),
        ("OAUTHBEARER", [(b"n,,\x01auth=Bearer opaque\x01\x01", b"")]),
        ("OAUTHBEARER", [(bearer({"sub": 7}), b"")]),
        ("OAUTHBEARER", [(bearer(["sub"]), b"")]),
        ("GSSAPI", [(b"\0alice\0password", b"")]),
    ],
)
def test_a_refused_or_unreadable_login_names_nobody(mechanism, steps):
    assert converse(Login("sub"), mechanism, *steps) == [None] * len(steps)


def test_a_name_lasts_through_a_reauthentication_until_another_is_accepted():
    login = Login("sub")
    converse(login, "SCRAM-SHA-256", *scram("alice"))
    assert converse(login, "SCRAM-SHA-256", *scram("bob", REFUSED)) == ["alice", "alice"]
    assert converse(login, "SCRAM-SHA-256", *scram("bob")) == ["alice", "bob"]


@pytest.mark.parametrize(
    ("opening", "name"),
    [
        (b"n,a=bob,n=bob,r=nonce", "bob"),
        (b"n,,m=alice,n=bob,r=nonce", "bob"),
        (b"n,,n=bob,r=nonce,n=alice", "bob"),
        (b"n,,n=token-id,r=nonce,tokenauth=true", None),
    ],
)
def test_a_scram_name_is_the_one_that_kafka_reads(opening, name):
    steps = (opening, b"r=nonce"), (b"p=proof", b"v=signature")
    assert converse(Login("sub"), "SCRAM-SHA-256", *steps) == [None, name]


@pytest.mark.parametrize("key", [b"extension", b"auth"])
def test_a_decoy_before_the_bearer_token_that_kafka_reads_names_nobody(key):
    decoy = bearer({"sub": "alice"}).replace(b"auth", key).removesuffix(b"\x01")
    token = decoy + bearer({"sub": "bob"}).removeprefix(b"n,,\x01")
    assert converse(Login("sub"), "OAUTHBEARER", (token, b"")) == ["bob"]
