"""The gateway's own OAUTHBEARER token: from a file, or granted for client credentials."""

import asyncio
import threading
import urllib.error
import urllib.parse
import urllib.request
from base64 import b64encode
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from time import time

import orjson
from aiokafka.abc import AbstractTokenProvider

from dqgate.config.settings import OAuth
from dqgate.plugin import Unavailable

_TIMEOUT_S = 5
_ASSUMED_LIFE_S = 300
_PAUSE_S = 5
"""The least time between two requests for a token, while we have one."""
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class LoginFailed(Unavailable):
    """The gateway's login is refused, or the gateway refuses the broker's certificate."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A file is read each time, since it may be rotated. A grant is renewed at half its life."""

    def __init__(self, oauth: OAuth) -> None:
        self._oauth = oauth
        self._lock = threading.Lock()
        self._token = ""
        self._asked_at = self._renew_at = self._expires_at = 0.0

    async def token(self) -> str:
        return (await asyncio.to_thread(self.current))[0]

    def current(self) -> tuple[str, float]:
        """The token, and when it expires. This blocks, and raises `Unavailable`."""
        if self._oauth.token_file:
            return _read(self._oauth.token_file), time() + _ASSUMED_LIFE_S
        # While one thread renews a token that is still good, the others use it.
        if self._lock.acquire(blocking=time() >= self._expires_at):
            try:
                if time() >= self._renew_at:
                    self._renew()
            finally:
                self._lock.release()
        return self._token, self._expires_at

    def distrust(self) -> None:
        """The broker refused the token, as it does once the issuer has changed its keys."""
        self._renew_at = min(self._asked_at + _PAUSE_S, self._expires_at)

    def _renew(self) -> None:
        self._asked_at = now = time()
        try:
            self._token, life_s = _request_grant(self._oauth)
        except Unavailable:
            if time() >= self._expires_at:
                raise
            self._renew_at = min(time() + _PAUSE_S, self._expires_at)
        else:
            self._renew_at, self._expires_at = now + life_s / 2, now + life_s


def _read(file: Path) -> str:
    try:
        token = file.read_text(errors="replace").strip()
    except OSError as error:
        raise Unavailable(f"kafka.oauth.tokenFile: can't read {file}: {error.strerror}") from error
    if not token:
        raise Unavailable(f"kafka.oauth.tokenFile: {file} is empty")
    return token


def _request_grant(oauth: OAuth) -> tuple[str, float]:
    """A token and its life in seconds. No error quotes the address or the answer: both may tell."""
    assert oauth.token_url and oauth.client_id and oauth.client_secret
    form = {"grant_type": "client_credentials"}
    if oauth.scope:
        form["scope"] = oauth.scope
    parts = (oauth.client_id, oauth.client_secret.get_secret_value())
    login = b64encode(":".join(map(urllib.parse.quote_plus, parts)).encode()).decode()
    try:
        request = urllib.request.Request(oauth.token_url, urllib.parse.urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {login}")
        with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
            grant = orjson.loads(response.read())
        return str.strip(grant["access_token"]), float(grant.get("expires_in") or _ASSUMED_LIFE_S)
    except urllib.error.HTTPError as error:
        error.close()
        answer = f"kafka.oauth.tokenUrl answered with status {error.code}"
        if error.code in _REFUSALS:
            raise LoginFailed(f"{answer}; check clientId, clientSecret and scope") from None
        raise Unavailable(answer) from None
    except OSError as error:
        raise Unavailable(f"can't reach kafka.oauth.tokenUrl: {error}") from error
    except (HTTPException, ValueError, LookupError, TypeError):
        raise Unavailable("kafka.oauth.tokenUrl gave no readable access token") from None
