"""Who may do what on the HTTP port."""

import base64
import hashlib
import hmac
import ipaddress
from http import HTTPStatus
from urllib.parse import urlsplit

from aiohttp import web

from dqgate.admin.messages import Failure
from dqgate.config.settings import ApiUser, Settings


class Access:
    """Each check raises `Failure` for a request that doesn't pass it."""

    def __init__(self, settings: Settings) -> None:
        self._local = _is_loopback(settings.http_bind or settings.bind)
        self._users = [
            (_digest(f"{user.username}:{user.password.get_secret_value()}".encode()), user)
            for user in settings.api_users
        ]

    def reader(self, request: web.Request) -> ApiUser:
        if not self._users:
            raise Failure(
                HTTPStatus.FORBIDDEN,
                "this is off until users are configured; set apiUsers or GATEWAY_ADMIN_API_USERS",
            )
        _refuse_other_sites(request)
        offered = _digest(_credentials(request))
        for expected, user in self._users:
            if hmac.compare_digest(expected, offered):
                return user
        raise Failure(HTTPStatus.UNAUTHORIZED, "give an API user's name and password, as Basic")

    def admin(self, request: web.Request) -> ApiUser:
        user = self.reader(request)
        if not user.admin:
            raise Failure(HTTPStatus.FORBIDDEN, f"{user.username} may only read; it is no admin")
        return user

    def viewer(self, request: web.Request) -> None:
        """The status page is open on loopback, but not to a site that points its name there."""
        if self._local and _is_loopback(_host(f"//{request.host}")):
            _refuse_other_sites(request)
        else:
            self.reader(request)


def _refuse_other_sites(request: web.Request) -> None:
    """A browser sends a remembered Basic login with any site's form."""
    if request.method in ("GET", "HEAD"):
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        foreign = site not in ("same-origin", "none")
    else:
        origin = request.headers.get("Origin")
        foreign = origin is not None and origin.partition("://")[2] != request.host
    if foreign:
        raise Failure(HTTPStatus.FORBIDDEN, "a page from another site may not send this request")


def _credentials(request: web.Request) -> bytes:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    try:
        return (
            base64.b64decode(encoded.strip(), validate=True) if scheme.lower() == "basic" else b""
        )
    except ValueError:
        return b""


def _digest(credentials: bytes) -> bytes:
    """Digests have one length, so comparing them tells nothing of a password's."""
    return hashlib.sha256(credentials).digest()


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
