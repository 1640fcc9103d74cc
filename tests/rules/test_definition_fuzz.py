"""Whatever a rule's document holds, it loads or raises `ConfigError`."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqgate.config.documents import parse_yaml
from dqgate.plugin import ConfigError
from dqgate.rules import storage
from dqgate.rules.compiling import compile_rule
from dqgate.rules.definition import parse_definition
from tests.support.gateway import DATA_QUALITY

KEYS = st.sampled_from(["action", "statement", "schemaRegistryConfig", "host", "username", "a:b"])
TEXT = st.text(st.characters() | st.sampled_from("${}:-\ud800"), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS | TEXT, inner, max_size=3),
    max_leaves=5,
)
SPECS = st.fixed_dictionaries(
    {"pluginClass": st.just(DATA_QUALITY), "config": st.dictionaries(KEYS, VALUES, max_size=3)},
    optional={"comment": TEXT},
)
METADATA = st.fixed_dictionaries({"name": TEXT}, optional={"scope": VALUES})


@given(VALUES | st.fixed_dictionaries({"metadata": METADATA, "spec": SPECS}))
def test_a_rule_that_is_stored_reads_back_the_same(document):
    try:
        definition = parse_definition(document, "test")
        record = storage.encode(definition)
    except ConfigError:
        return
    again = storage.decode_value(storage.decode_key(record.key), record.value)
    assert storage.encode(again) == record
    with suppress(ConfigError):
        compile_rule(again, lambda _: None)


def test_a_config_that_contains_itself_is_refused():
    (document,) = parse_yaml(f"name: a\npluginClass: {DATA_QUALITY}\nconfig: &c {{a: *c}}", "test")
    with pytest.raises(ConfigError, match="nested too deeply"):
        compile_rule(parse_definition(document, "test"), print)
