"""The lineage of one table or column, as a tree, as Mermaid or as plain data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dqgate.catalog.lineage.graph import Graph
from dqgate.catalog.lineage.labels import Labels
from dqgate.catalog.lineage.values import Kind, suggestion
from dqgate.plugin import ConfigError


class Node(NamedTuple):
    table: str
    column: str | None = None

    def __str__(self) -> str:
        return self.table if self.column is None else f"{self.table}.{self.column}"


Links = dict[Node, dict[Node, list[Kind]]]


@dataclass(frozen=True, slots=True)
class Lineage:
    roots: list[Node]
    labels: Mapping[Node, Labels]
    links: Links
    """From each node that can be reached, to the next ones away from the roots."""
    downstream: bool

    def tree(self) -> Iterator[str]:
        shown: set[Node] = set()
        pending = [(root, "", "") for root in reversed(self.roots)]
        while pending:
            node, lead, indent = pending.pop()
            links = self.links[node]
            if node in shown and links:
                yield f"{lead}{self._caption(node)} (shown above)"
                continue
            shown.add(node)
            yield lead + self._caption(node)
            for position, (other, kinds) in enumerate(reversed(links.items())):
                branch, rail = ("├─ ", "│  ") if position else ("└─ ", "   ")
                pending.append((other, f"{indent}{branch}{'+'.join(kinds)} ", indent + rail))

    def mermaid(self) -> Iterator[str]:
        names = {node: f"n{number}" for number, node in enumerate(self.links)}
        yield "flowchart LR"
        for node, name in names.items():
            lines = filter(None, [str(node), ", ".join(sorted(self.labels[node]))])
            yield f'    {name}["{"<br>".join(map(_escape, lines))}"]'
        for source, target, kind in self._edges():
            arrow = "-.->" if kind is Kind.SCAN else "-->"
            yield f"    {names[source]} {arrow}|{kind}| {names[target]}"

    def data(self) -> dict[str, Any]:
        return {
            "roots": list(map(str, self.roots)),
            "nodes": [{"id": str(n), "classifiers": sorted(self.labels[n])} for n in self.links],
            "edges": [{"from": str(s), "to": str(t), "kind": k} for s, t, k in self._edges()],
        }

    def _edges(self) -> Iterator[tuple[Node, Node, Kind]]:
        """In the direction that data flows."""
        for node, links in self.links.items():
            for other, kinds in links.items():
                source, target = (node, other) if self.downstream else (other, node)
                yield from ((source, target, kind) for kind in kinds)

    def _caption(self, node: Node) -> str:
        labels = ", ".join(sorted(self.labels[node]))
        return f"{node} [{labels}]" if labels else str(node)


def trace(graph: Graph, name: str, *, downstream: bool = False, scans: bool = False) -> Lineage:
    """Follow a column, or each column of a table. A table without columns is followed itself."""
    labels: dict[Node, Labels] = {}
    edges: list[tuple[Node, Node, Kind]] = []
    for table in graph.tables.values():
        labels[Node(table.id)] = table.labels
        edges += [(Node(table.id), Node(other), kind) for other, kind in table.upstreams]
        for column in table.columns:
            node = Node(table.id, column.name)
            labels[node] = column.labels
            edges += [(node, Node(*c), k) for c, k in column.sources if scans or k != Kind.SCAN]
    every: Links = {}
    for target, source, kind in sorted(edges, key=lambda e: (str(e[0]), str(e[1]), e[2])):
        start, end = (source, target) if downstream else (target, source)
        every.setdefault(start, {}).setdefault(end, []).append(kind)

    found = _find(name, list(labels))
    columns = graph.tables[found.table].columns if found.column is None else ()
    roots = [Node(found.table, column.name) for column in columns] or [found]
    links: Links = {}
    pending = roots[::-1]
    while pending:
        if (node := pending.pop()) not in links:
            links[node] = every.get(node, {})
            pending.extend(reversed(links[node]))
    return Lineage(roots, labels, links, downstream)


def _find(name: str, nodes: list[Node]) -> Node:
    """By its whole id or the end of it. A column needs at least its table's name."""
    ending = "." + name.casefold()
    fitting = [
        node
        for node in nodes
        if f".{node}".casefold().endswith(ending) and len(name) > len(node.column or "")
    ]
    fitting = [node for node in fitting if str(node) == name] or fitting
    fitting = [node for node in fitting if node.column is None] or fitting
    if len(fitting) > 1:
        raise ConfigError(f"{name} may be {' or '.join(map(str, fitting[:10]))}; name it in full")
    if not fitting:
        short = (".".join(str(node).split(".")[-name.count(".") - 1 :]) for node in nodes)
        raise ConfigError(f"there is no table or column {name}{suggestion(name, short)}")
    return fitting[0]


def _escape(text: str) -> str:
    return "".join(c if c.isalnum() or c in " ._,-" else f"#{ord(c)};" for c in text)
