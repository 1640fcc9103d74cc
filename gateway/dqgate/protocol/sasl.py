"""Follows a relayed SASL exchange, to learn the name that the broker accepted."""

import base64

import orjson

from dqgate.protocol.frames import request_body, response_body

_FLEXIBLE_FROM = 2


class Login:
    """One connection's login. A re-authentication (KIP-368) runs through the same steps."""

    def __init__(self, oauth_claim: str) -> None:
        self.username: str | None = None
        """Set only once the broker has accepted it."""
        self._oauth_claim = oauth_claim
        self._mechanism = ""
        self._claimed: str | None = None
        self._step = 0

    def handshake(self, request: bytes) -> None:
        self._mechanism = request_body(request, flexible=False).string() or ""
        self._claimed = None
        self._step = 0

    def exchange(self, request: bytes, response: bytes, version: int) -> None:
        """Note one SaslAuthenticate round trip."""
        flexible = version >= _FLEXIBLE_FROM
        self._step += 1
        if self._step == 1:
            self._claimed = self._name_in(bytes(request_body(request, flexible).blob() or b""))
        reply = response_body(response, flexible)
        error = reply.int16()
        reply.string()
        token = bytes(reply.blob() or b"")
        if error:
            self._mechanism, self._claimed = "", None
        elif self._accepted(token):
            self.username = self._claimed

    def _accepted(self, token: bytes) -> bool:
        if self._mechanism.startswith("SCRAM-"):
            return self._step == 2 and token.startswith(b"v=")
        # A refused OAUTHBEARER token gets error code 0 too, with the complaint as the reply.
        return self._mechanism in ("PLAIN", "OAUTHBEARER") and self._step == 1 and not token

    def _name_in(self, token: bytes) -> str | None:
        try:
            text = token.decode()
            if self._mechanism == "PLAIN":
                return text.split("\0")[1]
            if self._mechanism.startswith("SCRAM-"):
                name = text.split(",")[2].removeprefix("n=")
                return name.replace("=2C", ",").replace("=3D", "=")
            if self._mechanism == "OAUTHBEARER":
                claims = text.split("\x01")[1].split(".")[1]
                name = orjson.loads(base64.urlsafe_b64decode(claims + "=="))[self._oauth_claim]
                return name if isinstance(name, str) else None
        except (ValueError, LookupError, TypeError):
            pass  # an opaque token names nobody
        return None
