"""`dqgate demo`: the whole story, on an embedded broker."""

import asyncio
import signal

import click

from dqgate import logs, terminal


@click.command("demo")
@click.option("--keep", is_flag=True, help="Stay up afterwards, for your own client.")
def command(keep: bool) -> None:
    """Watch the gateway at work. It needs no Kafka, Java, Docker or network."""
    logs.configure("error")
    asyncio.run(_play(keep))


async def _play(keep: bool) -> None:
    from dqgate.demo import client, display
    from dqgate.demo.stage import stage

    out = terminal.console()
    out.width = min(out.width, 100)
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with stage(usual_ports=keep) as running:
        display.introduce(out, running)
        for position, step in enumerate(running.steps, 1):
            journeys = await asyncio.to_thread(client.perform, running, step)
            display.show_step(out, position, step, journeys)
            if stopped.is_set():
                raise click.Abort
        display.conclude(out, running, keep=keep)
        if keep:
            await stopped.wait()
