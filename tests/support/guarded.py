"""A rule for each action, so that tests can share a gateway and have topics of their own."""

from typing import Any

from tests.support.gateway import sql_rule
from tests.support.kafka import Kafka, Stored, unique
from tests.support.waiting import wait_until

REJECT, DROP, AUDIT, THROTTLE, MARK = ACTIONS = (
    "BLOCK_WHOLE_BATCH",
    "BLOCK_ONLY_INVALID_RECORDS",
    "AUDIT_LOG_ONLY",
    "THROTTLE",
    "MARK",
)
MARK_HEADER = "conduktor.dataquality.violations"


class Guarded:
    """`age > 18` under each action, each with a dead-letter topic that the gateway must create.

    `config` adds to every rule's.
    """

    def __init__(self, kafka: Kafka, **config: Any) -> None:
        self._kafka = kafka
        self.names = {action: unique(action.lower()) for action in ACTIONS}
        """Each action's rule."""
        self.plugins = [
            sql_rule(
                name,
                action=action,
                topicRegex=f"{name}_.+",
                deadLetterTopic=self.dead_letter_topic(action),
                **config,
            )
            for action, name in self.names.items()
        ]

    def topic(self, action: str, **options: Any) -> str:
        """A new topic under that action, with the options of `Kafka.create_topics`."""
        return self._kafka.create_topic(unique(self.names[action]), **options)

    def dead_letter_topic(self, action: str) -> str:
        return f"dead_{self.names[action]}"

    def dead_letters(self, topic: str, at_least: int = 0) -> list[Stored]:
        """A topic's dead letters. Wait for `at_least` if no acknowledgement vouches for them."""
        [action] = (action for action, name in self.names.items() if topic.startswith(name))
        found: list[Stored] = []

        def enough() -> bool:
            if self._kafka.exists(self.dead_letter_topic(action)):
                letters = self._kafka.read(self.dead_letter_topic(action))
                found[:] = (letter for letter in letters if letter.header("X-TOPIC") == topic)
            return len(found) >= at_least

        wait_until(enough, f"{at_least} dead letters from {topic}")
        return found
