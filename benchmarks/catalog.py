"""How `dqgate validate` and `dqgate check` grow with a project. Ten times the assets should take
about ten times as long.

Both commands run in this process, after a warm-up, so that start-up doesn't flatter the ratio.
"""

import argparse
import tempfile
import time
from pathlib import Path

from click.testing import CliRunner

from dqgate.cli import main as dqgate

POLICY = """\
custom_rules:
  - name: classified-columns-are-masked
    description: A topic must mask each column that has a classifier.
    criteria: asset.Topic == "" or all(asset.Columns, len(.Classifiers) == 0 or .Mask != "")
  - name: every-asset-is-owned
    description: Each asset needs an owner.
    target: pipeline
    criteria: all(pipeline.Assets, .Owner matches "@example[.]com$")
rulesets:
  - name: house
    selector:
      - path: .*/assets/.*|.*/pipeline.yml
    rules:
      - asset-name-is-schema-dot-table
      - asset-has-primary-key
      - column-name-is-snake-case
      - column-type-is-valid-for-platform
      - query-matches-columns
      - classified-columns-are-masked
      - every-asset-is-owned
"""
LABELS = """\
classifier: {name: PII, labels: [{name: email}]}
---
function: {name: hash, reclassify: [{from: PII.email}]}
"""
CHECK = """\
SELECT column_id FROM sdf.information_schema.columns
WHERE CONTAINS_ARRAY_VARCHAR(classifiers, 'PII')
"""
TOPIC = """\
name: shop.t{n}
type: kafka.topic
columns:
  - {{name: id, type: integer, primary_key: true, foreign_key: {{table: shop.t0, column: id}}}}
  - {{name: email, type: string, mask: hash, classifiers: [PII.email]}}
  - {{name: total, type: "decimal(10,2)", checks: [{{name: positive}}]}}
"""
MODEL = """\
/* @bruin
name: mart.m{n}
type: duckdb.sql
depends: [shop.t{n}, {previous}]
columns: [{{name: id, primary_key: true}}, {{name: email}}, {{name: total}}]
@bruin */
WITH latest AS (SELECT * FROM shop.t{n})
SELECT latest.id, latest.email, sum(earlier.total) AS total
FROM latest JOIN {previous} AS earlier ON earlier.id = latest.id
GROUP BY latest.id, latest.email
"""


def write_project(root: Path, assets: int) -> Path:
    """Half are topics. The rest are SQL models in one chain, so lineage is as deep as it can be."""
    files = {
        "pipeline.yml": "name: bench\ndefault: {owner: data@example.com}\n",
        "policy.yml": POLICY,
        "plugin.yml": "name: bench\npluginClass: dqgate.ContractPlugin\nconfig: {path: .}\n",
        "checks/labels.sdf.yml": LABELS,
        "checks/no_raw_pii.sql": CHECK,
    }
    for n in range(assets // 2):
        previous = f"mart.m{n - 1}" if n else "shop.t0"
        files[f"assets/t{n}.asset.yml"] = TOPIC.format(n=n)
        files[f"assets/m{n}.sql"] = MODEL.format(n=n, previous=previous)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def cpu_seconds(command: str, project: Path) -> float:
    start = time.process_time()
    result = CliRunner().invoke(dqgate, [command, str(project)], catch_exceptions=False)
    if result.exit_code != 0 or result.stderr:
        raise SystemExit(f"dqgate {command} did not pass:\n{result.output}")
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=100, help="in the smaller project")
    parser.add_argument("--rounds", type=int, default=3, help="of which the best counts")
    options = parser.parse_args()
    sizes = options.assets, options.assets * 10
    with tempfile.TemporaryDirectory() as folder:
        projects = [write_project(Path(folder, str(size)), size) for size in sizes]
        for command in ("validate", "check"):
            cpu_seconds(command, projects[0])
            rounds = [[cpu_seconds(command, p) for p in projects] for _ in range(options.rounds)]
            small, large = map(min, zip(*rounds, strict=True))
            print(
                f"{command:8}  {sizes[0]:,} assets {small:.2f} s  {sizes[1]:,} assets {large:.2f} s"
                f"  ratio {large / small:.1f}"
            )


if __name__ == "__main__":
    main()
