from uuid import UUID

import pytest

from dqgate.plugin import Action, ConfigError, NewRecord
from dqgate_plugins.required_schema_id import RequiredSchemaIdPlugin
from tests.support.registry import frame
from tests.support.schemas import by_guid, loaded

FRAMED = [frame(70_000, b""), by_guid(UUID(int=1), b"{}")]
PLAIN = [b"{}", b"", b"\0\0\0\1", NewRecord(frame(1, b""), b"{}")]
BROKEN = NewRecord(None, b"{}", [("__value_schema_id", b"x")])


def policy(required=True, **config):
    return loaded(RequiredSchemaIdPlugin, {"schemaIdRequired": required, **config})


@pytest.mark.parametrize(
    ("required", "valid", "invalid", "reason"),
    [
        (True, FRAMED, PLAIN, "SchemaId is required"),
        (False, PLAIN, FRAMED, "SchemaId is not allowed"),
    ],
)
async def test_an_id_is_required_or_forbidden(required, valid, invalid, reason):
    async with policy(required) as judged:
        assert set(await judged.outcomes(*valid, NewRecord(b"tombstone"))) == {"valid"}
        for record in invalid:
            assert await judged.reasons(record) == [reason]
        assert (await judged.reasons(BROKEN))[0].startswith(reason)


@pytest.mark.parametrize(
    ("config", "action"),
    [
        ({}, Action.BLOCK_WHOLE_BATCH),
        ({"action": "BLOCK"}, Action.BLOCK_WHOLE_BATCH),
        ({"action": "INFO"}, Action.AUDIT_LOG_ONLY),
        ({"action": "THROTTLE"}, Action.THROTTLE),
    ],
)
async def test_conduktors_actions(config, action):
    async with policy(**config) as judged:
        assert judged.plugin.config.action is action


async def test_the_topic_pattern_matches_in_full():
    async with policy(topic="orders-.+") as judged:
        assert list(filter(judged.plugin.guards, ["orders-1", "old-orders-1"])) == ["orders-1"]
    with pytest.raises(ConfigError, match=r"^topic: "):
        async with policy(topic="*"):
            pass
