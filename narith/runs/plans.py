"""What the store needs to know of a recipe or a study."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch

from narith.engine.progress import Progress, Tensors
from narith.identity.fingerprint import Fingerprint
from narith.runs.record import Run

R = TypeVar("R", bound=Run)
Work = Callable[[Progress, float], Progress]  # carries on for about so many seconds


@dataclass(frozen=True)
class Piece:
    """A part of a plan that one core does by itself."""

    name: str
    work: Callable[[], Work]  # called when its turn comes, as it may copy much data
    seconds: float  # roughly
    steps: int = 1


class Plan(ABC, Generic[R]):
    """`identity` is all that decides the result, and `probe` checks our own code's behaviour."""

    def __init__(self, name: str, identity: Any, probe: Callable[[], Any]) -> None:
        self.name, self.probe = name, probe
        self.fingerprint = Fingerprint([identity, str(torch.get_default_dtype())])
        self.key = self.fingerprint.digest[:12]
        self.unknown = self.fingerprint.unknown  # if not empty, why no stored run can be trusted

    @cached_property
    def behaviour(self) -> Any:
        return self.probe()

    @abstractmethod
    def is_current(self, run: Run) -> bool:
        """Whether our own code behaves as it did when it made this run."""

    @abstractmethod
    def is_equivalent(self, record: dict[str, Any], key: str) -> bool:
        """Whether a run that is filed under another key is of this very plan."""

    @abstractmethod
    def pieces(self, device: str) -> list[Piece]: ...

    @abstractmethod
    def gather(self, finished: list[Progress]) -> tuple[dict[str, Any], Tensors]:
        """The run's record and tensors, from what each piece gave."""

    @abstractmethod
    def result(self, run: Run) -> R:
        """The run as the reader is given it."""
