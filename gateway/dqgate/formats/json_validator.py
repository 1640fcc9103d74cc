"""Judges JSON values by a JSON Schema, and explains a failure at a cost in proportion to the value.

The library's verdict is linear, but its errors are not: it lists those of every branch of an
`anyOf` or `oneOf`, which under recursion takes exponential time and memory. So errors come from a
second validator, in which these two keywords only pass or fail. The explanation then continues in
the one branch that the value was meant for, if there is exactly one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from functools import cache
from itertools import compress, count, islice
from operator import not_
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import jsonschema_rs

from dqgate.formats.constraints import FORMATS, MAX_REASONS
from dqgate.formats.java_patterns import PATTERNS
from dqgate.formats.json_dialect import DRAFTS, LOCATION, at_pointer, draft_of, standardize
from dqgate.formats.outline import path_text
from dqgate.formats.projection import Undecodable, Value
from dqgate.plugin import Reason
from dqgate.registry.source import BadSchema

_BASE = "dqgate://schemas/"
_ROOT = f"{_BASE}dqgate-root"
_FULLY_EXPLAINED_BYTES = 2 << 10
"""The library lists every error before it gives the first, at several microseconds each."""
_FULLY_EXPLAINED_DEPTH = 4
"""Each level multiplies the errors of a recursive schema that applies two schemas to one member."""
_MAX_BRANCHES_FOLLOWED = 32
_REREAD_BYTES = 256 << 10
"""Following a branch reads the value again, so fewer are followed in a large one."""
_CHOICES = {"anyOf": "any", "oneOf": "exactly one"}
_TYPES: dict[type, set[str]] = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    type(None): {"null"},
    **{kind: {"number", "integer"} for kind in (int, float, Decimal)},
}
_NEWER_FORMATS = {
    name: jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
    for name in FORMATS.difference(jsonschema_rs.known_formats(jsonschema_rs.Draft4))
}
"""The library ignores a format under the drafts that came before it."""


class JsonValidator:
    """Raises `BadSchema`."""

    def __init__(self, root: Any, references: Mapping[str, Any]) -> None:
        if not isinstance(root, dict | bool):
            raise BadSchema("it is not a JSON Schema")
        self._draft = DRAFTS[draft_of(root)]
        self._explainer = cache(self._compile_explainer)
        self._subschema = cache(lambda uri: self._compile({"$ref": uri}))
        try:
            root, self.references = deepcopy((root, dict(references)))
            self.documents = {_ROOT: root} | {
                name if urlsplit(name).scheme else _BASE + quote(name.lstrip("./")): schema
                for name, schema in self.references.items()
            }
            # This matches the keys `$ref`, `$dynamicRef` and `$recursiveRef`, at any depth.
            self._has_references = "ref':" in repr(self.documents).lower()
            standardize(self.documents)
            self.root = root
            self._is_valid = self._compile(root).is_valid
        except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
            problem = str(error).partition("\n")[0][:300]
            if isinstance(error, jsonschema_rs.ValidationError) and error.instance_path:
                problem += f", at {pointer(error.instance_path)[:300]}"
            raise BadSchema(problem) from None

    def is_valid(self, value: Value) -> bool:
        try:
            return bool(self._is_valid(value))
        except ValueError:
            raise Undecodable("is nested too deeply or holds too large a number") from None

    def invalid_among(self, values: Sequence[Value]) -> list[int]:
        """Their indexes. Raises `ValueError` where `is_valid` raises `Undecodable`."""
        return list(compress(count(), map(not_, map(self._is_valid, values))))

    def meets(self, uri: str, value: Value) -> bool:
        """Whether a part of a value is valid under the subschema at this URI."""
        try:
            return bool(self._subschema(uri).is_valid(value))
        except (ValueError, jsonschema_rs.ReferencingError):
            raise BadSchema(f"its subschema {uri.removeprefix(_BASE)} can't be used") from None

    def explain(self, value: Value, size: int) -> list[Reason]:
        """Why a value of `size` bytes is invalid."""
        # The library raises ValueError when it can't quote a very deep value or a very long number.
        with suppress(ValueError, jsonschema_rs.ReferencingError):
            errors = self.all_errors(value) if size <= _FULLY_EXPLAINED_BYTES else None
            first = islice(errors or _first_error(self._explainer(""), value), MAX_REASONS)
            if reasons := [self._reason(error, size) for error in first]:
                return reasons
        return [Reason("the schema's #", "the value is invalid, and too large to say where", ())]

    def all_errors(self, value: Value) -> list[Any] | None:
        """None if listing them could take too long. Raises `ValueError` if one can't be quoted."""
        if self._has_references and _is_deeper(value, _FULLY_EXPLAINED_DEPTH):
            return None
        return list(self._explainer("").iter_errors(value))

    def _reason(self, error: Any, size: int) -> Reason:
        steps = list(error.instance_path)
        for _ in range(min(_MAX_BRANCHES_FOLLOWED, _REREAD_BYTES // size)):
            branch = getattr(error.__cause__, "branch", None)
            inner = branch and next(_first_error(self._explainer(branch), error.instance), None)
            if not inner:
                break
            error = inner
            steps += error.instance_path
        quoted = ".".join(step for step in steps if isinstance(step, str))
        detail = f"{path_text(steps)}: {error.message}" if steps else error.message
        return Reason(f"the schema's {pointer(error.schema_path)}", detail, (quoted,))

    def _compile(self, schema: Any, **options: Any) -> Any:
        return self._draft(
            schema,
            formats=_NEWER_FORMATS,
            validate_formats=True,
            retriever=self._retrieve,
            pattern_options=PATTERNS,
            base_uri=_BASE,
            **options,
        )

    def _compile_explainer(self, location: str) -> Any:
        """For the schema at this URI, or for the root if it is empty."""
        keywords = {name: _alternatives(name, self._compile, self._target) for name in _CHOICES}
        schema = {"$ref": location} if location else self.documents[_ROOT]
        return self._compile(schema, keywords=keywords)

    def _target(self, schema: Any, location: str) -> dict[str, Any]:
        """The schema, or the one in the same document that it refers to by a JSON pointer."""
        if isinstance(schema, dict) and str(schema.get("$ref")).startswith("#/"):
            schema = at_pointer(self.documents.get(location.partition("#")[0]), schema["$ref"][1:])
        return schema if isinstance(schema, dict) else {}

    def _retrieve(self, uri: str) -> Any:
        """Replaces the library's own retriever, which would read files and the network."""
        if uri in self.documents:
            return self.documents[uri]
        return referenced(self.references, uri)


def referenced(references: Mapping[str, Any], uri: str) -> Any:
    """The reference in the registry that a URI stands for. Raises `LookupError`."""
    if uri in references:
        return references[uri]
    path = unquote(urlsplit(uri).path)
    for name in sorted(references, key=len, reverse=True):
        schema = references[name]
        declared = str(schema.get("$id")).rstrip("#") if isinstance(schema, dict) else None
        # The library has resolved a relative name against the `$id` of the referring schema.
        if f"/{path}".endswith(f"/{name.lstrip('./')}") or declared == uri:
            return schema
    raise LookupError("it is not among the schema's references in the registry")


def pointer(steps: Sequence[str | int]) -> str:
    return "/".join(["#", *map(str, steps)])


class _NoMatch(ValueError):
    branch: str | None = None
    """The URI of the only branch whose type and constants the value has."""


def _alternatives(
    keyword: str, compile_: Callable[[Any], Any], target: Callable[[Any, str], dict[str, Any]]
) -> type:
    """The library's form of a keyword that passes or fails, and has no errors of its branches."""

    class Alternatives:
        def __init__(self, parent: dict[str, Any], branches: list[Any], _path: object) -> None:
            location = parent.get(LOCATION, "")
            self._branches = {
                f"{location}/{keyword}/{index}": target(branch, location)
                for index, branch in enumerate(branches)
            }
            self._validator: Any = None

        def validate(self, value: Value) -> None:
            if self._validator is None:
                self._validator = compile_({keyword: [{"$ref": uri} for uri in self._branches]})
            if not self._validator.is_valid(value):
                error = _NoMatch(f"it is not valid under {_CHOICES[keyword]} of the {keyword}")
                meant = [uri for uri, branch in self._branches.items() if _suits(branch, value)]
                error.branch = meant[0] if len(meant) == 1 else None
                raise error

    return Alternatives


def _suits(schema: dict[str, Any], value: Value) -> bool:
    """Whether the value has the schema's type, and the constants that tell branches apart."""
    kinds = schema.get("type")
    if kinds and _TYPES[type(value)].isdisjoint(kinds if isinstance(kinds, list) else [kinds]):
        return False
    if isinstance(value, dict):
        for name, member in schema.get("properties", {}).items():
            if name in value and isinstance(member, dict):
                allowed = [member["const"]] if "const" in member else member.get("enum", ())
                if len(allowed) == 1 and value[name] != allowed[0]:
                    return False
    return True


def _first_error(validator: Any, value: Value) -> Iterator[Any]:
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        yield error.with_traceback(None)


def _is_deeper(value: Value, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(member, levels - 1) for member in members)
