"""The keys that the plugins with named checks have in common."""

from typing import Annotated

from pydantic import StringConstraints

from dqgate.plugin import ConfigError
from dqgate.sql.patterns import Matcher, compile_regex

MAX_CHECKS = 200

# As a repeat count in the pattern, the length would take 8 MB.
CheckName = Annotated[str, StringConstraints(pattern=r"^[^\p{C}]+$", max_length=100)]


def topic_matcher(pattern: str | None, topic: str = "", *, key: str = "topicRegex") -> Matcher:
    """Matches the pattern in full, or without one the topic. Raises `ConfigError`."""
    if pattern is None:
        return lambda name: name == topic
    if not pattern:
        raise ConfigError(f"{key}: an empty pattern matches no topic; remove it")
    try:
        return compile_regex(pattern, whole=True).matches
    except ConfigError as error:
        raise ConfigError(f"{key}: {error}") from None
