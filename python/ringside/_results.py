"""What a loss function may return, and what a run comes to."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ringside.lib import native

if TYPE_CHECKING:
    import torch


@dataclasses.dataclass
class Scores:
    """For a loss function that has more to say than its losses. The next two tensors have the shape of those."""

    losses: torch.Tensor
    right: torch.Tensor | None = None
    """1 where the prediction was right. Without it, the accuracy is unknown."""
    weights: torch.Tensor | None = None
    """How much each loss counts in the mean, such as 0 for padding."""
    sums: Mapping[str, torch.Tensor] | None = None
    """What an evaluation adds up, under the names that the trainer was given. Training needs none."""


class Report(Mapping[str, Any]):
    """It prints as text, and has the fields of docs/reference/reports.md by key and as attributes."""

    def __init__(self, report: native.Report) -> None:
        self._text = report.text()
        self._json = report.json()
        self._fields: dict[str, Any] = json.loads(self._json)

    def to_json(self) -> str:
        return self._json

    def __str__(self) -> str:
        return self._text.rstrip("\n")

    __repr__ = __str__

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"a report has no field {name!r}")
        return self._fields[name]
