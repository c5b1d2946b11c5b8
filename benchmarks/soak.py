"""The long fault test: `python -m benchmarks.soak`. Needs Java and Maven.

Three instances share six partitions of a broker of their own, under a steady load. Two of them take the
faults. The third lives through them all, and its memory must stay flat. At the end, the updates and dead
letters must be exactly those of one unbroken pipeline in memory.
"""

import random
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import psutil
from rich.console import Console
from rich.progress import track

from tests.broker import Broker
from tests.daemon.launcher import STEPS
from tests.daemon.site import SESSION_SECONDS, Instance, Site, by_stream, mixed_traffic, with_bad_records

KEYS = 24
MOST_GROWTH = 0.05
# A commit must outlast a restart of the broker.
FLAGS = ["--commit-timeout=300"]


def kill_in_a_commit(site: Site, victim: Instance, chance: random.Random) -> Instance:
    victim.signal_after(chance.choice(STEPS), signal.SIGKILL)
    return _replace(site, victim)


def kill_at_random(site: Site, victim: Instance, chance: random.Random) -> Instance:
    time.sleep(chance.uniform(0, 3))
    victim.check()
    victim.process.kill()
    return _replace(site, victim)


def freeze_in_a_commit(site: Site, victim: Instance, chance: random.Random) -> Instance:
    """For about a session or two, so that it wakes before, during or after its partitions' handover."""
    victim.signal_after(chance.choice(STEPS), signal.SIGSTOP)
    time.sleep(chance.uniform(0.75, 2.25) * SESSION_SECONDS)
    victim.process.send_signal(signal.SIGCONT)
    return victim


def leave_and_join(site: Site, victim: Instance, chance: random.Random) -> Instance:
    victim.wait_for_work()
    victim.stop()
    return _replace(site, victim)


def restart_the_broker(site: Site, victim: Instance, chance: random.Random) -> Instance:
    site.broker.restart()
    victim.wait_for_work()
    return victim


WEIGHTS: dict[Callable[[Site, Instance, random.Random], Instance], int] = {
    kill_in_a_commit: 70,
    kill_at_random: 35,
    freeze_in_a_commit: 65,
    leave_and_join: 25,
    restart_the_broker: 5,
}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--faults", type=click.IntRange(10, sum(WEIGHTS.values())), default=200)
@click.option("--minutes", type=click.FloatRange(0), default=30, help="The least time to spread them over.")
@click.option("--rate", type=click.IntRange(10), default=200, help="Records per second.")
@click.option("--seed", default=0)
def main(faults: int, minutes: float, rate: int, seed: int) -> None:
    chance = random.Random(seed)
    plan = chance.sample(list(WEIGHTS), faults, counts=WEIGHTS.values())
    logs = Path(tempfile.mkdtemp(prefix="soak-"))
    click.echo(f"The instances' logs are in {logs}", err=True)

    with Broker() as broker, Site(broker, "soak", logs, partitions=6) as site:
        witness, *victims = (site.launch(*FLAGS) for _ in range(3))
        process, memory, files, started = psutil.Process(witness.process.pid), [], [], time.monotonic()
        with site.load(with_bad_records(mixed_traffic(KEYS, seed)), rate):
            for number, fault in enumerate(track(plan, "Faults", console=Console(stderr=True)), start=1):
                which = number % len(victims)
                victims[which] = fault(site, victims[which], chance)
                time.sleep(max(started + 60 * minutes * number / faults - time.monotonic(), 0))
                for instance in (witness, *victims):
                    instance.check()
                memory.append(process.memory_info().rss / 1e6)
                files.append(process.num_fds())
        click.echo(f"{faults} faults in {(time.monotonic() - started) / 60:.1f} minutes")
        for fault, count in Counter(plan).most_common():
            click.echo(f"  {count:3} {fault.__name__.replace('_', ' ')}")

        site.catch_up(witness, *victims)
        site.assert_as_if_unbroken()
        latest = [updates[-1] for updates in by_stream(site.updates()).values()]
        click.echo(
            f"{sum(site.committed().values()):,} records, {sum(each.pairs_seen for each in latest):,} pairs: "
            f"{sum(each.seq for each in latest):,} updates and {len(site.dead_letters()):,} dead letters, "
            "all as in an unbroken run"
        )

    megabytes = _by_fifths(memory)
    click.echo(f"The instance that never stopped, by fifths: {megabytes} MB, {_by_fifths(files)} open files")
    # The first fifth fills the windows.
    if megabytes[-1] > (1 + MOST_GROWTH) * megabytes[1]:
        raise click.ClickException("its memory is not flat")


def _by_fifths(samples: list[float]) -> list[int]:
    return [round(np.median(fifth)) for fifth in np.array_split(samples, 5)]


def _replace(site: Site, victim: Instance) -> Instance:
    victim.process.wait()
    return site.launch(*FLAGS)


if __name__ == "__main__":
    main()
