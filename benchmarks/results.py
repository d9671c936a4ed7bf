"""The raw times of a row, and the JSON file that keeps them."""

import json
import statistics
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

    def median(self, *contenders: str) -> float | None:
        """Of the fastest among these that ran."""
        ran = [self.seconds[name] for name in contenders if name in self.seconds]
        return min(map(statistics.median, ran), default=None)

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.seconds if name not in (OURS, WITH_OUT, *FLOORS)]
        return min(peers, key=lambda name: statistics.median(self.seconds[name]), default=None)

    @property
    def ratio(self) -> float | None:
        if self.fastest_peer is None:
            return None
        theirs, ours = (statistics.median(self.seconds[name]) for name in (self.fastest_peer, OURS))
        return theirs / ours


def load(path: Path) -> list[Result]:
    return [Result(**row) for row in json.loads(path.read_text())]


def update(path: Path, results: list[Result]) -> None:
    """Replaces the rows of the same name and setting, and keeps the others."""
    earlier = load(path) if path.exists() else []
    rows = {(result.name, result.setting): asdict(result) for result in [*earlier, *results]}
    path.write_text("[\n" + ",\n".join(map(json.dumps, rows.values())) + "\n]\n")
