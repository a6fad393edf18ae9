"""Share the pieces of recipes and studies among the cores. This process writes every file."""

import json
import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import safetensors
import torch
from tqdm import tqdm

from narith.engine.progress import Progress
from narith.errors import NarithError
from narith.files import digest, write
from narith.identity import reads
from narith.runs import pools, probes, record
from narith.runs.plans import Piece, Plan, Work
from narith.settings import Settings

SLICE = 5.0  # seconds of training between checkpoints, at least
_confirmed: set[Path] = set()  # the plans that this worker has probed


@dataclass(frozen=True)
class _Order:
    """What a worker is sent."""

    work: Work
    progress: bytes
    seconds: float
    dtype: torch.dtype
    plan: Path
    probe: Callable[[], Any] | None
    behaviour: Any
    suffixes: set[str]

    def __call__(self) -> bytes:
        torch.set_num_threads(1)
        torch.set_default_dtype(self.dtype)
        if self.probe and self.plan not in _confirmed:
            if not probes.agree(self.behaviour, self.probe()):
                raise NarithError(
                    "narith has been edited or patched since this process imported it, so its "
                    "workers would run other code. Restart the kernel. To change a class in a "
                    "notebook, subclass it."
                )
            _confirmed.add(self.plan)
        before = Progress.decode(self.progress)
        after, read = reads.watched(self.work, before, self.seconds)
        after.notes["files"] = reads.merged([before.notes.get("files", {}), read.files])
        after.notes["unknown"] = before.notes.get("unknown") or read.blind_spot(self.suffixes)
        return after.encode()


class _Ticket:
    """A piece, and how far it has got."""

    def __init__(self, plan: Plan[Any], piece: Piece, folder: Path) -> None:
        self.plan, self.piece, self.folder = plan, piece, folder
        self.progress = Progress()
        # A checkpoint that read other files than today's is passed over, and left as it is.
        for self.attempt in count():
            try:
                saved = Progress.decode(self.checkpoint.read_bytes())
            except (FileNotFoundError, safetensors.SafetensorError):
                break
            if reads.unchanged(saved.notes["files"]) and not saved.notes.get("unknown"):
                self.progress = saved
                break

    @property
    def checkpoint(self) -> Path:
        return self.folder / f"{self.piece.name}.{self.attempt}"

    @property
    def seconds_left(self) -> float:
        share = 0 if self.progress.done else 1 - self.progress.step / self.piece.steps
        return share * self.piece.seconds

    def order(self) -> _Order:
        return _Order(
            work=self.piece.work(),
            progress=self.progress.encode(),
            seconds=SLICE,
            dtype=torch.get_default_dtype(),
            plan=self.folder,
            probe=None if self.plan.unknown else self.plan.probe,
            behaviour=self.plan.behaviour,
            suffixes=self.plan.fingerprint.suffixes,
        )

    def update(self, data: bytes, bar: Any) -> None:
        write(self.checkpoint, data)
        left, notes = self.seconds_left, self.progress.notes
        self.progress = Progress.decode(data)
        if "not compiled" in self.progress.notes.keys() - notes.keys():
            cause = self.progress.notes["not compiled"]
            bar.write(
                f"{self.plan.name!r} trains eagerly, as compiling failed: {cause}", sys.stderr
            )
        bar.n = min(bar.n + left - self.seconds_left, bar.total)
        bar.set_postfix_str(self.plan.name, refresh=False)
        bar.update(0)


def _tickets(plan: Plan[Any], store: Path, device: str) -> list[_Ticket]:
    pieces = plan.pieces(device)
    # Checkpoints are kept apart by behaviour, so that changed code neither uses nor erases them.
    behaviour = uuid.uuid4().hex if plan.unknown else digest(json.dumps(plan.behaviour).encode())
    folder = store / "unfinished" / f"{plan.key}.{behaviour[:8]}"
    return [_Ticket(plan, piece, folder) for piece in pieces]


def _work_through(tickets: list[_Ticket], settings: Settings) -> Iterator[_Ticket]:
    """Yields each as it finishes. The longest go first, so that the cores end together."""
    yield from [ticket for ticket in tickets if ticket.progress.done]
    queue = [ticket for ticket in reversed(tickets) if not ticket.progress.done]
    queue.sort(key=lambda ticket: ticket.seconds_left)
    if not queue:
        return
    cores, total = min(settings.cores, len(queue)), sum(ticket.seconds_left for ticket in queue)
    pools.announce(cores, max(total / cores, queue[-1].seconds_left))
    running: dict[Future[bytes], _Ticket] = {}
    bar = tqdm(total=total or 1, bar_format=pools.PROGRESS, smoothing=0, miniters=0)
    with pools.pool(settings, cores) as pool, bar:
        while queue or running:
            while queue and len(running) < cores:
                ticket = queue.pop()
                running[pool.submit(ticket.order())] = ticket
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                ticket = running.pop(future)
                ticket.update(future.result(), bar)
                if ticket.progress.done:
                    yield ticket
                else:
                    queue.append(ticket)  # next in line, for the worker that has it compiled


def _finish(tickets: list[_Ticket], store: Path) -> Path:
    plan, finished = tickets[0].plan, [ticket.progress for ticket in tickets]
    entries, tensors = plan.gather(finished)
    causes = [plan.unknown, *(progress.notes.get("unknown", "") for progress in finished)]
    if unknown := next(filter(None, causes), ""):
        tqdm.write(f"{plan.name!r} is never reused, as it uses {unknown}.", sys.stderr)
    entries |= {
        "name": plan.name,
        "files": reads.merged([progress.notes["files"] for progress in finished]),
        "unknown": unknown,
    }
    folder = record.save(store / f"{record.slug(plan.name)}.{plan.key}", entries, tensors)
    for ticket in tickets:
        ticket.checkpoint.unlink()
    with suppress(OSError):  # it may hold checkpoints that were passed over
        tickets[0].folder.rmdir()
    return folder


def carry_out(plans: list[Plan[Any]], store: Path, settings: Settings) -> dict[Plan[Any], Path]:
    """Make each plan's run in `store`, carrying on from any checkpoints there."""
    tickets, folders = {plan: _tickets(plan, store, settings.device) for plan in plans}, {}
    for ticket in _work_through([each for own in tickets.values() for each in own], settings):
        siblings = tickets[ticket.plan]
        if ticket.plan not in folders and all(each.progress.done for each in siblings):
            folders[ticket.plan] = _finish(siblings, store)
    return folders
