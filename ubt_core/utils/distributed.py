"""Work shared among the processes that torchrun starts. A lone process does all of it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from ubt_core.utils.device import best_device

PATIENCE = timedelta(hours=1)
"""How long a process waits for the slowest. torchrun ends all at once if one dies."""


@contextmanager
def joined() -> Iterator[None]:
    """Work together with the other processes, if torchrun started this one."""
    if distributed.is_initialized() or not {"RANK", "WORLD_SIZE"} <= set(os.environ):
        yield
        return
    device = best_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def process_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_leader() -> bool:
    """Whether this is the one process that writes results."""
    return rank() == 0


def shard[T](items: Sequence[T]) -> Sequence[T]:
    """This process's items. Each item is in one shard."""
    return items[rank() :: process_count()]


def gathered[T](value: T) -> list[T]:
    """Every process's value, by rank. It waits for all of them."""
    values: list[Any] = [value] * process_count()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def united[T](items: Sequence[T]) -> list[T]:
    """The items of all processes."""
    return [item for part in gathered(items) for item in part]


def average(tensors: Iterable[Tensor]) -> None:
    """Set each tensor to its mean over the processes."""
    _together(tensors, lambda flat: distributed.all_reduce(flat.div_(process_count())))


def follow_leader(tensors: Iterable[Tensor]) -> None:
    """Set each tensor to the leader's."""
    _together(tensors, lambda flat: distributed.broadcast(flat, 0))


@torch.no_grad()
def _together(tensors: Iterable[Tensor], exchange: Callable[[Tensor], object]) -> None:
    """Exchange all the tensors in one message, as many small messages are slow."""
    if process_count() > 1 and (parts := list(tensors)):
        flat = torch.cat([part.flatten() for part in parts])
        exchange(flat)
        for part, values in zip(parts, flat.split([p.numel() for p in parts]), strict=True):
            part.copy_(values.view(part.shape))
