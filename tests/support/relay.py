"""A TCP relay for plaintext Kafka traffic, in which a test injects faults.

It can stand before a gateway or before brokers. Either way it puts its own ports into the
responses, one for each address that it sees, so that nothing goes around it.
"""

import re
import socket
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Self

from tests.support.ports import HOST, PortBlock
from tests.support.raw import read_frame
from tests.support.waiting import wait_until

PRODUCE, FETCH, METADATA, END_TXN = 0, 1, 3, 26

# In every response that names a broker, a four-byte port follows the host.
_ADDRESS = re.compile(rb"(?<=%s\x00\x00).." % re.escape(HOST.encode()), re.DOTALL)


@dataclass(slots=True)
class Exchange:
    """A request's frame, and its response's once that has come, as the server sent it."""

    request: bytes
    metadata: Sequence[bytes]
    """The relay's latest Metadata responses, in which a topic's id follows its name."""
    passed_on: bool = False
    response: bytes | None = None

    @property
    def api_key(self) -> int:
        return int.from_bytes(self.request[4:6])

    @property
    def version(self) -> int:
        return int.from_bytes(self.request[6:8])

    @property
    def client_id(self) -> str:
        size = int.from_bytes(self.request[12:14], signed=True)
        return self.request[14 : 14 + max(size, 0)].decode()


Match = Callable[[Exchange], bool]


def anything(_: Exchange) -> bool:
    return True


def ends_a_transaction(exchange: Exchange) -> bool:
    return exchange.api_key == END_TXN


def produce_to(topic: str = "") -> Match:
    """Matches the Produce requests that hold this name, or from v13 that topic's id."""
    name = topic.encode()

    def matches(exchange: Exchange) -> bool:
        if exchange.api_key != PRODUCE:
            return False
        if exchange.version < 13 or not name:
            return name in exchange.request
        ids = {response.partition(name)[2][:16] for response in tuple(exchange.metadata)}
        return any(id_ in exchange.request for id_ in ids if any(id_))

    return matches


@dataclass(eq=False)
class Fault:
    """In force from when it is made until `end`, or the end of its `with` block."""

    stage: Literal["request", "response"]
    effect: Literal["watch", "hold", "cut", "alter"]
    matches: Match
    times: int | None = None
    change: Callable[[bytes], bytes] = bytes
    caught: list[Exchange] = field(default_factory=list)
    ended: threading.Event = field(default_factory=threading.Event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def end(self) -> None:
        self.ended.set()

    def wait(self, count: int = 1) -> None:
        wait_until(lambda: len(self.caught) >= count, f"the relay to {self.effect} a {self.stage}")


class Relay:
    """Relays to `bootstrap`, a list of addresses on `HOST`. Clients use `self.bootstrap`."""

    def __init__(self, bootstrap: str) -> None:
        self._block = PortBlock()
        self._lock = threading.RLock()
        self._faults: list[Fault] = []
        self._listeners: list[socket.socket] = []
        self._sockets: set[socket.socket] = set()
        self._metadata: deque[bytes] = deque(maxlen=100)
        self._fronts: dict[int, int] = {}
        self._targets: dict[int, int] = {}
        ports = (int(address.rsplit(":", 1)[1]) for address in bootstrap.split(","))
        self.bootstrap = ",".join(f"{HOST}:{self.front(port)}" for port in ports)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def watch(self, matches: Match = anything) -> Fault:
        """Only keep the matching exchanges, in `caught`."""
        return self._add(Fault("request", "watch", matches))

    def hold_requests(self, matches: Match = anything) -> Fault:
        """Delay matching requests, and those behind them, until the fault ends."""
        return self._add(Fault("request", "hold", matches))

    def hold_responses(self, matches: Match = anything) -> Fault:
        """Let matching requests take effect, and delay their responses until the fault ends."""
        return self._add(Fault("response", "hold", matches))

    def cut_before_response(self, matches: Match = anything, times: int | None = 1) -> Fault:
        """Let a matching request take effect, then close its connection instead of answering."""
        return self._add(Fault("response", "cut", matches, times))

    def alter(
        self,
        stage: Literal["request", "response"],
        matches: Match,
        change: Callable[[bytes], bytes],
    ) -> Fault:
        """Pass on `change(frame)` in place of the first matching frame."""
        return self._add(Fault(stage, "alter", matches, 1, change))

    def outage(self, matches: Match = anything) -> Fault:
        """Close every connection that sends a matching request, without passing that on."""
        return self._add(Fault("request", "cut", matches))

    def cut(self) -> None:
        """Close every open connection now."""
        with self._lock:
            _shut(*self._sockets)

    def switch(self, ports: Mapping[int, int]) -> None:
        """Move to other servers, as a load balancer does: `dict(zip(old.ports, new.ports))`."""
        with self._lock:
            for old, new in ports.items():
                if front := self._fronts.get(old):
                    self._fronts[new] = front
                    self._targets[front] = new
            self.cut()

    def front(self, port: int) -> int:
        """The relay's port for a server's."""
        with self._lock:
            if port not in self._fronts:
                front = self._block.ports[len(self._listeners)]
                self._fronts[port], self._targets[front] = front, port
                self._listeners.append(socket.create_server((HOST, front)))
                _spawn(self._accept, self._listeners[-1], front)
            return self._fronts[port]

    def close(self) -> None:
        with self._lock:
            _shut(*self._listeners, *self._sockets)
            for listener in self._listeners:
                listener.close()
            for fault in self._faults:
                fault.end()
        self._block.release()

    def _add(self, fault: Fault) -> Fault:
        with self._lock:
            self._faults = [*(f for f in self._faults if not f.ended.is_set()), fault]
        return fault

    def _accept(self, listener: socket.socket, front: int) -> None:
        with suppress(OSError):
            while True:
                _spawn(self._serve, listener.accept()[0], front)

    def _serve(self, client: socket.socket, front: int) -> None:
        with client, socket.socket() as server, suppress(OSError):
            with self._lock:
                server.connect((HOST, self._targets[front]))
                self._sockets |= {client, server}
            for side in client, server:
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            awaited: dict[bytes, Exchange] = {}
            responses = _spawn(self._relay_responses, client, server, awaited)
            self._relay_requests(client, server, awaited)
            responses.join()
            with self._lock:
                self._sockets -= {client, server}

    def _relay_requests(
        self, client: socket.socket, server: socket.socket, awaited: dict[bytes, Exchange]
    ) -> None:
        with client.makefile("rb") as stream, suppress(OSError):
            while self._survives(
                "request", exchange := Exchange(read_frame(stream), self._metadata)
            ):
                awaited[exchange.request[8:12]] = exchange
                server.sendall(exchange.request)
                exchange.passed_on = True
        _shut(client, server)

    def _relay_responses(
        self, client: socket.socket, server: socket.socket, awaited: dict[bytes, Exchange]
    ) -> None:
        with server.makefile("rb") as stream, suppress(OSError):
            while True:
                frame = read_frame(stream)
                exchange = awaited.pop(frame[4:8])
                exchange.response = frame
                if exchange.api_key == METADATA and exchange.version >= 10:
                    self._metadata.append(frame)
                if not self._survives("response", exchange):
                    break
                client.sendall(_ADDRESS.sub(self._own_port, exchange.response))
        _shut(client, server)

    def _own_port(self, match: re.Match[bytes]) -> bytes:
        return self.front(int.from_bytes(match[0])).to_bytes(2)

    def _survives(self, stage: str, exchange: Exchange) -> bool:
        for fault in self._faults:
            with self._lock:
                if fault.stage != stage or fault.ended.is_set() or not fault.matches(exchange):
                    continue
                fault.caught.append(exchange)
                if len(fault.caught) == fault.times:
                    fault.end()
            if fault.effect == "cut":
                return False
            if fault.effect == "alter":
                setattr(exchange, stage, fault.change(getattr(exchange, stage)))
            if fault.effect == "hold":
                fault.ended.wait()
        return True


def _spawn(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _shut(*sockets: socket.socket) -> None:
    """Unlike `close`, this wakes the threads that are blocked on them."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
