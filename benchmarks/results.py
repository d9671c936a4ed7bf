"""The raw times of a row, and the JSON file that keeps them."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .harness import FLOORS, OURS, WITH_OUT, Samples


@dataclass(frozen=True)
class Result:
    name: str
    setting: str  # the version, instruction set and thread count
    target: float
    labels: dict[str, Any]
    seconds: Samples
    helped: Sequence[str] = ()

    def median(self, *contenders: str) -> float | None:
        """Of the fastest among these that ran."""
        ran = [self.seconds[name] for name in contenders if name in self.seconds]
        return min(map(statistics.median, ran), default=None)

    @property
    def peers(self) -> list[str]:
        return [name for name in self.seconds if name not in (OURS, WITH_OUT, *FLOORS)]

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=lambda name: statistics.median(self.seconds[name]), default=None)

    def ratio_to(self, peers: list[str]) -> float | None:
        theirs = self.median(*peers)
        return theirs and theirs / statistics.median(self.seconds[OURS])

    @property
    def ratio(self) -> float | None:
        return self.ratio_to(self.peers)

    @property
    def like_for_like(self) -> float | None:
        """The ratio without the peers that were helped, if the fastest is one of them."""
        others = [name for name in self.peers if name not in self.helped]
        return self.ratio_to(others) if self.fastest_peer in self.helped else None


def load(path: Path) -> list[Result]:
    return [Result(**row) for row in json.loads(path.read_text())]


def update(path: Path, results: list[Result]) -> None:
    """Replaces the rows of the same name and setting, and keeps the others."""
    earlier = load(path) if path.exists() else []
    rows = {(result.name, result.setting): asdict(result) for result in [*earlier, *results]}
    path.write_text("[\n" + ",\n".join(map(json.dumps, rows.values())) + "\n]\n")
