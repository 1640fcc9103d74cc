"""`dqgate report`: print the catalog's reports."""

from collections.abc import Sequence
from pathlib import Path

import click

from dqgate.cli.check import query_options, run


@click.command("report")
@query_options
def command(
    path: Path, plugins: Sequence[Path], environment: str | None, names: Sequence[str], output: str
) -> None:
    """Print the reports of a contract project or an SDF workspace.

    A report is a query over sdf.information_schema. Its rows fail nothing.
    """
    if any(result.error for result in run("report", path, plugins, environment, names, output)):
        raise SystemExit(2)
