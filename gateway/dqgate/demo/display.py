"""What the demo prints. It fits 80 columns."""

import json
from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dqgate.demo.client import Journey
from dqgate.demo.stage import Stage
from dqgate.demo.steps import Step
from dqgate.terminal import printable, table

_FIELD_CHARACTERS = 36
_NOTHING = Text("-", "dim")


def introduce(out: Console, stage: Stage) -> None:
    out.print("dqgate judges every record on its way to Kafka.\n", style="bold")
    path = f"producer -> dqgate ({stage.gateway}) -> embedded broker ({stage.settings.bootstrap})"
    out.print(f"  {path}\n")
    out.print("The producer is a stock client. What each topic holds is read from the broker.")


def show_step(out: Console, number: int, step: Step, journeys: Sequence[Journey]) -> None:
    out.print(f"\n{number}. {step.title}", style="bold cyan")
    rule = step.plugin["config"].get("statement") or f"The contract of {step.topic}"
    body = _side_by_side(journeys) if step.rewrites else _in_rows(journeys)
    for part in (Text(rule, "bold"), step.summary, "", body):
        out.print(Padding(part, (0, 0, 0, 3), expand=False) if part else "")


def conclude(out: Console, stage: Stage, *, keep: bool) -> None:
    if keep:
        topic, address = stage.steps[0].topic, stage.gateway
        heading = "Still running, for your own client. Ctrl-C stops it."
        lines = {
            "bootstrap.servers": address,
            "status page": stage.status_url,
            "rules (edit them)": str(stage.settings.plugins[0]),
            "audit events": str(stage.settings.audit_log),
            "send a record": f"echo '{{\"age\": 12}}' | kcat -P -b {address} -t {topic}",
            "see dead letters": f"dqgate dlq list {topic}-dlq --bootstrap {address}",
        }
    else:
        heading = "Next"
        lines = {
            "use your own client": "dqgate demo --keep",
            "try a rule on a file": "dqgate test PLUGIN RECORDS",
            "guard a cluster": "dqgate run --bootstrap HOST:PORT --plugins PLUGIN",
        }
    out.print(f"\n{heading}", style="bold cyan")
    width = max(map(len, lines))
    for label, value in lines.items():
        out.print(Text.assemble(f"   {label:<{width}}  ", (value, "bold")), soft_wrap=True)


def _in_rows(journeys: Sequence[Journey]) -> Table:
    rows = table("Batch", "Sent", "Producer", "Topic", "Dead letter")
    for index, journey in enumerate(journeys):
        first = index == 0 or journeys[index - 1].batch != journey.batch
        rows.add_row(
            str(journey.batch) if first else "",
            journey.sent,
            _answer(journey),
            _NOTHING if journey.stored is None else Text("kept", "green"),
            Text(journey.reason, "yellow") if journey.reason else _NOTHING,
        )
    if errors := {j.error.code(): j.error.name() for j in journeys if j.error}:
        rows.caption = ", ".join(f"error {code} is {name}" for code, name in errors.items())
        rows.caption_justify = "left"
    return rows


def _side_by_side(journeys: Sequence[Journey]) -> Table:
    rows = table("Sent", "Became")
    for journey in journeys:
        if rows.row_count:
            rows.add_row()
        became = []
        if journey.error:
            became.append(_answer(journey))
        if journey.stored is not None:
            became.append(Text(_by_field(journey.stored), "green"))
        if journey.reason:
            reasons = journey.reason.replace("; ", "\n")
            became.append(Text(f"a dead letter, because of\n{reasons}", "yellow"))
        rows.add_row(_by_field(journey.sent), Text("\n").join(became))
    return rows


def _by_field(record: str) -> str:
    fields = (f"{name}: {json.dumps(value)}" for name, value in json.loads(record).items())
    return "\n".join(printable(field, _FIELD_CHARACTERS) for field in fields)


def _answer(journey: Journey) -> Text:
    return Text(f"error {journey.error.code()}", "red") if journey.error else Text("ok", "green")
