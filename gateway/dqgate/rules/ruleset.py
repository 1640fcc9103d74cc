"""Which rules apply to a topic and a user, and in what order."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from dqgate.plugin import Plugin, PluginConfig


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """A plugin as it was configured."""

    name: str
    plugin_class: str
    plugin: Plugin[PluginConfig]
    priority: int = 0
    username: str | None = None
    """When set, the rule is for this user alone and replaces the unscoped one of its name."""


class RuleSet:
    """An immutable set of rules. A reload makes a new one."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = tuple(sorted(rules, key=lambda rule: (rule.priority, rule.name)))
        # Clients choose the topic names, so the memo is bounded.
        self.guarding = lru_cache(maxsize=10_000)(self._guarding)

    def _guarding(self, topic: str, username: str | None = None) -> tuple[Rule, ...]:
        """The rules that judge this user's records for this topic, in the order they run."""
        own = {r.name for r in self.rules if username is not None and r.username == username}
        return tuple(
            rule
            for rule in self.rules
            if rule.username == (username if rule.name in own else None)
            and rule.plugin.guards(topic)
        )
