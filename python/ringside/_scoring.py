"""Turns what a loss function returns into the sums that a trainer needs."""

from collections.abc import Sequence
from typing import Any

import torch

from ringside._results import Scores
from ringside.lib.native import InputError


def checked(result: Any) -> Scores:
    scores = result if isinstance(result, Scores) else Scores(result)
    if not isinstance(scores.losses, torch.Tensor) or not scores.losses.is_floating_point():
        raise InputError(f"the loss function must give a tensor of losses, or Scores, and not {type(result).__name__}")
    if scores.weights is not None and scores.weights.shape != scores.losses.shape:
        raise InputError(
            f"the weights have the shape {tuple(scores.weights.shape)}, and the losses {tuple(scores.losses.shape)}"
        )
    if scores.right is not None and scores.losses.dim() != 0 and scores.right.shape != scores.losses.shape:
        raise InputError(
            f"'right' has the shape {tuple(scores.right.shape)}, and the losses {tuple(scores.losses.shape)}"
        )
    return scores


def add_up(result: Any, samples: int, names: Sequence[str]) -> tuple[Any, Any]:
    """The weighted sum of the losses, to be differentiated. Then that, the sums of the right answers and of the
    weights, and the named sums, as one tensor. Without weights, the losses count as much as their samples."""
    scores = checked(result)
    losses = scores.losses.float()
    if scores.weights is None:
        weight = losses.new_full((), samples if losses.numel() else 0)
        each = samples / max(losses.numel(), 1)
    else:
        each = scores.weights.detach().to(losses)
        weight = each.sum()
    total = (losses * each).sum()
    with torch.no_grad():
        if scores.right is None:
            right = losses.new_full((), float("nan"))
        elif losses.dim() == 0:
            right = scores.right.to(losses).mean() * weight
        else:
            right = (scores.right.to(losses) * each).sum()
        sums = scores.sums or {}
        if names and sums.keys() != set(names):
            raise InputError(f"Scores.sums must have {', '.join(names)}, but has {', '.join(sums) or 'nothing'}")
        return total, torch.stack([total, right, weight, *(sums[name].to(losses).sum() for name in names)])
