"""The gateway's own connections to brokers."""

import asyncio
import ssl
from collections import defaultdict
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn

from dqgate.cluster.security import Tokens, broker_context
from dqgate.config.settings import KafkaSettings
from dqgate.plugin import Unavailable
from dqgate.protocol.addresses import Address

CONNECT_TIMEOUT_S = 3.0
_IDLE_MS = 240_000
_LOGIN_ERRORS = (
    ssl.SSLCertVerificationError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


class LoginFailed(Unavailable):
    """The broker refuses the gateway's login, or the gateway the broker's certificate."""


class Unsupported(Exception):
    """The broker doesn't serve this request."""


class Connections:
    """A broker answers one request of a connection at a time, so each *lane* has its own.

    That keeps a dead letter which waits for a replica from holding up a read of the journal.
    """

    def __init__(self, kafka: KafkaSettings) -> None:
        self._options = {
            "client_id": "dqgate",
            "request_timeout_ms": kafka.timeout_ms,
            "max_idle_ms": _IDLE_MS,
            "security_protocol": kafka.security_protocol,
            "ssl_context": broker_context(kafka, relayed=False),
        }
        if kafka.security_protocol.startswith("SASL"):
            self._options |= {
                "sasl_mechanism": kafka.sasl_mechanism,
                "sasl_plain_username": kafka.username,
                "sasl_plain_password": kafka.password and kafka.password.get_secret_value(),
                "sasl_oauth_token_provider": kafka.oauth and Tokens(kafka.oauth),
            }
        self._open: dict[tuple[Address, str], Any] = {}
        self._opening: defaultdict[tuple[Address, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(self, address: Address, request: Any, lane: str = "") -> Any:
        """One attempt. Raises `Unavailable` or `Unsupported`."""
        connection = None
        try:
            connection = await self._connection(address, lane)
            return await connection.send(request)
        except (errors.IncompatibleBrokerVersion, NotImplementedError) as error:
            raise Unsupported from error
        except _LOGIN_ERRORS as error:
            raise LoginFailed(f"the gateway can't log in to {address}: {error}") from error
        except (errors.KafkaError, OSError, asyncio.CancelledError) as error:
            if connection is not None:
                connection.close()  # It may lead nowhere, which only a new one would show.
            if isinstance(error, asyncio.CancelledError):
                raise
            cause = str(error) or "no answer in time"
            raise Unavailable(f"can't reach the broker at {address}: {cause}") from error

    async def _connection(self, address: Address, lane: str) -> Any:
        key = (address, lane)
        async with self._opening[key]:
            if key not in self._open or not self._open[key].connected():
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    self._open[key] = await create_conn(*address, **self._options)
            return self._open[key]

    def close(self) -> None:
        for connection in self._open.values():
            connection.close()
        self._open.clear()
