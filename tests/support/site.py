"""A gateway on the secured broker, with topics and rights of its own."""

from collections.abc import Callable
from typing import Any

import uvloop

from dqgate.cluster import Cluster
from dqgate.config.settings import KafkaSettings
from tests.support.gateway import GatewayProcess, sql_rule
from tests.support.kafka import unique
from tests.support.raw import RawClient, batch
from tests.support.records import user
from tests.support.secured import SecuredCluster, first_message

LEAST_RIGHTS = {
    "journal": ("READ", "WRITE"),
    "rules": ("READ",),
    "letters": ("WRITE",),
    "audit": ("WRITE",),
    "topic": ("READ",),
}
"""What docs/security.md asks for the gateway's user, where the topics are made beforehand."""


class Site:
    """`alice` may write to `topic`, and `bob` may only describe it.

    `rights` replaces entries of `LEAST_RIGHTS`. The gateway's user has no other right on them.
    """

    def __init__(
        self, secured: SecuredCluster, *, missing: tuple[str, ...] = (), **rights: tuple[str, ...]
    ) -> None:
        self.secured = secured
        self.kafka = secured.kafka
        self.names = names = {role: unique(role) for role in LEAST_RIGHTS}
        self.journal, self.rules, self.letters, self.audit, self.topic = names.values()
        self.kafka.create_topics([name for role, name in names.items() if role not in missing])
        for role, operations in (LEAST_RIGHTS | rights).items():
            if operations:
                secured.allow("gateway", names[role], *operations)
        secured.allow("alice", self.topic, "WRITE")
        secured.allow("bob", self.topic, "DESCRIBE")

    def rule(self, where: str = "age > 18", **config: Any) -> dict[str, Any]:
        defaults = {"action": "BLOCK_ONLY_INVALID_RECORDS", "deadLetterTopic": self.letters}
        return sql_rule(self.topic, where, **defaults | config)

    def start(
        self,
        start_gateway: Callable[..., GatewayProcess],
        listener: str = "SASL",
        *,
        plugins: list[dict[str, Any]] | None = None,
        env: dict[str, str] | None = None,
        **config: Any,
    ) -> GatewayProcess:
        """It serves TLS and logs at debug level. `config` replaces top-level settings."""
        identity = self.secured.authority.issue(unique("listener"))
        defaults = {
            "logLevel": "debug",
            "tls": {"certFile": str(identity.cert_file), "keyFile": str(identity.key_file)},
            "kafka": self.secured.gateway_login("gateway", listener),
            "journal": {"topic": self.journal},
            "rulesTopic": self.rules,
            "auditTopic": self.audit,
        }
        self.gateway = start_gateway(
            plugins or [self.rule()],
            bootstrap=self.secured.address(0, listener),
            config=defaults | config,
            env=env,
        )
        return self.gateway

    def connect(self, name: str | None = None) -> RawClient:
        """A connection to the gateway, logged in if a user is named."""
        client = RawClient(self.gateway.bootstrap, tls=self.secured.authority.client_context())
        if name:
            assert not client.authenticate("PLAIN", first_message("PLAIN", name)).error_code
        return client

    def mixed_batch(self) -> bytes:
        """A new idempotent producer's first batch: `user(1)`, and an invalid `user(2)`."""
        with RawClient(self.secured.bootstrap) as client:
            producer_id = client.new_producer_id()
        records = [user(1), user(2, valid=False)]
        return batch(records, producer_id=producer_id, epoch=0, sequence=0)

    def ends(self) -> dict[str, int]:
        """How many records the broker has in each topic."""
        return {role: sum(self.kafka.end_offsets(name)) for role, name in self.names.items()}


def with_cluster(address: str, login: object, work: Callable[[Cluster], Any]) -> Any:
    """Await `work(cluster)` in this process, under that `kafka` block."""

    async def run() -> Any:
        cluster = Cluster(address, KafkaSettings.model_validate(login))
        try:
            return await work(cluster)
        finally:
            cluster.close()

    return uvloop.run(run())
