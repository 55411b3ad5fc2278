"""Unbiased Teacher: one training step, and rounds of it."""

import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ubt_core.data.pool import Pool
from ubt_core.modeling.protocol import Detector
from ubt_core.training.ema import ema_update
from ubt_core.training.losses import box_losses, class_losses
from ubt_core.training.optimizer import StudentOptimizer
from ubt_core.training.pseudo_labels import PseudoLabeller
from ubt_core.training.recipe import Length, Recipe
from ubt_core.training.sampler import Sampler
from ubt_core.utils import distributed

Clock = Callable[[], float]
"""Seconds since any fixed moment."""


class Trainer:
    """A teacher, a student and an optimiser, which carry on from one round to the next.

    Both networks start as `start`, if it is given.
    """

    def __init__(
        self,
        detector: Detector[Any],
        class_count: int,
        recipe: Recipe,
        seed: int = 0,
        start: dict[str, Tensor] | None = None,
    ) -> None:
        torch.manual_seed(seed)
        self.detector, self.recipe, self.class_count = detector, recipe, class_count
        self.student = detector.network(class_count)
        if start:
            self.student.load_state_dict(start)
        else:
            self.student.load_pretrained()
        distributed.follow_leader(self.student.state_dict().values())
        self.teacher = copy.deepcopy(self.student).requires_grad_(False).eval()
        self.optimizer = StudentOptimizer(self.student, recipe)
        self.sampler = Sampler(detector, recipe, seed)
        self.pseudo_labeller = PseudoLabeller(self.teacher, self.sampler, recipe.threshold_images)
        self.steps = 0
        self._initialised = set(range(class_count if start else 0))

    def step(self, pool: Pool, rate_share: float = 1.0) -> dict[str, float]:
        """One step of burn-in or of mutual learning. Returns the weighted losses by name."""
        if self.steps == self.recipe.burn_in_steps:
            self.teacher.load_state_dict(self.student.state_dict())
        losses = self.supervised_losses(pool)
        weight = self.recipe.unlabelled_weight
        is_mutual = self.recipe.is_mutual(self.steps, len(pool.unlabelled))
        if weight and is_mutual and not self.is_burning_in(pool):
            unsupervised = self.unsupervised_losses(pool)
            losses |= {f"pseudo_{name}": weight * loss for name, loss in unsupervised.items()}
        self.optimizer.descend(torch.stack(list(losses.values())).sum(), self.steps, rate_share)
        ema_update(self.teacher, self.student, self.recipe.ema_at(self.steps))
        self.steps += 1
        return {name: loss.item() for name, loss in losses.items()}

    def supervised_losses(self, pool: Pool) -> dict[str, Tensor]:
        output = self.student.losses(self.sampler.labelled_batch(pool))
        return class_losses(output, self.recipe.focal_gamma) | box_losses(output)

    def unsupervised_losses(self, pool: Pool) -> dict[str, Tensor]:
        """The teacher labels the weak views, and the student learns them on the strong ones."""
        weak, strong = zip(*self.sampler.unlabelled_batch(pool), strict=True)
        batch = zip(strong, self.pseudo_labeller(weak, pool, self.recipe), strict=True)
        output = self.student.losses([self.sampler.mixup(*pair, pool) for pair in batch])
        losses = class_losses(output, self.recipe.focal_gamma)
        if weight := self.recipe.pseudo_box_weight:
            losses |= {name: weight * loss for name, loss in box_losses(output).items()}
        return losses

    def is_burning_in(self, pool: Pool) -> bool:
        """New labels may bring burn-in back for a while."""
        return self.steps < self.recipe.burn_in_for(len(pool.labelled))

    def train(
        self, pool: Pool, length: Length, clock: Clock = time.perf_counter
    ) -> Iterator[float]:
        """One round, over which the learning rate falls. Yields the share done after each step."""
        self._add_classes(pool)
        started, first_step, done = clock(), self.steps, 0.0
        while done < 1:
            if done >= self.recipe.burn_in_share and self.is_burning_in(pool):
                ended = {"burn_in_steps": self.steps, "burn_in_images": None}
                self.recipe = self.recipe.model_copy(update=ended)
            rate_share = 1 - (1 - self.recipe.final_rate_share) * done
            self.sampler.within_memory(partial(self.step, pool, rate_share))
            own_share = length.share_done(clock() - started, self.steps - first_step)
            done = max(distributed.gathered(own_share))
            yield done

    def _add_classes(self, pool: Pool) -> None:
        """Make room for new classes, and initialise those that have their first boxes."""
        if len(pool.classes) > self.class_count:
            self.class_count = len(pool.classes)
            self.student.grow(self.class_count)
            self.teacher.grow(self.class_count)
            self.teacher.requires_grad_(False)
            self.optimizer.follow_growth()
            self.pseudo_labeller.forget()
        if new := set(pool.box_counts.nonzero()[0].tolist()) - self._initialised:
            batch = self.sampler.plain_batch(pool, new)
            with torch.no_grad():
                for network in (self.student, self.teacher):
                    network.initialise_classes(batch, new)
                    distributed.follow_leader(network.state_dict().values())
            self._initialised |= new

    def state_dict(self) -> dict[str, Any]:
        """All that a later round needs beside the teacher."""
        return self.optimizer.state_dict() | {
            "student": self.student.state_dict(),
            "steps": self.steps,
            "initialised": sorted(self._initialised),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.student.load_state_dict(state["student"])
        self.optimizer.load_state_dict(state)
        self.steps = state["steps"]
        self._initialised = set(state.get("initialised", self._initialised))
