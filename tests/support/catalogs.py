"""Small projects on disk, for the tests of lineage and checks."""

import shutil
from importlib.resources import files
from pathlib import Path
from textwrap import dedent

from click.testing import CliRunner

from dqgate.catalog.checks.loading import load_catalog
from dqgate.cli import main

WORKSPACE = """\
workspace:
  name: w
  defaults: {dialect: DIALECT, preprocessor: jinja}
  includes:
    - path: models
---
classifier: {name: PII, labels: [{name: email}, {name: name}, {name: hashed}]}
---
classifier: {name: NOTE, labels: [{name: old}], propagate: false}
---
function: {name: md5, reclassify: [{from: PII.*, to: PII.hashed}]}
---
table:
  name: users
  columns:
    - {name: id, datatype: int, classifiers: [NOTE.old]}
    - {name: email, datatype: varchar, classifiers: [PII.email]}
    - {name: name, datatype: varchar, classifiers: [PII.name]}
---
table:
  name: orders
  columns:
    - {name: id, datatype: int}
    - {name: user_id, datatype: int}
    - {name: item, datatype: varchar}
"""


def write(root: Path, texts: dict[str, str]) -> Path:
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text), encoding="utf-8")
    return root


def workspace(root: Path, models: dict[str, str], *blocks: str, dialect: str = "trino") -> Path:
    """The tables `users` and `orders`, these models, and these further YAML documents."""
    (root / "models").mkdir(exist_ok=True)
    text = "\n---\n".join([WORKSPACE.replace("DIALECT", dialect), *map(dedent, blocks)])
    texts = {f"models/{name}.sql": sql for name, sql in models.items()}
    return write(root, {"workspace.sdf.yml": text, **texts})


def sample(name: str, root: Path) -> Path:
    return Path(shutil.copytree(str(files("dqgate") / "samples" / name), root / name))


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def graph_of(root: Path, *plugins: Path, environment: str | None = None):
    return load_catalog(root, plugins, environment)[1]


def labels(graph, table_id: str) -> dict[str, str]:
    """Each column's labels, as one text."""
    return {c.name: " ".join(sorted(c.labels)) for c in graph.tables[table_id].columns}


def warnings(graph) -> str:
    return "\n".join(map(str, graph.warnings))


def dqgate(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
