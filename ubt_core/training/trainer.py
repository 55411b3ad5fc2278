"""The Unbiased Teacher training step, and rounds of it."""

import copy
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ubt_core.boxes import Boxes
from ubt_core.data.pool import Pool, Targets
from ubt_core.detectors.protocol import Detector
from ubt_core.detectors.suppression import detect, one_class_each
from ubt_core.training.ema import ema_update
from ubt_core.training.losses import box_losses, class_losses
from ubt_core.training.pseudo_labels import PseudoLabeller
from ubt_core.training.recipe import Length, Recipe

T = TypeVar("T")

WARM_UP_STEPS = 20
FINAL_RATE_SHARE = 0.1
MAX_GRADIENT_NORM = 2.0
FRESH_PROBABILITY = 0.3
CALIBRATION_IMAGES = 32
CALIBRATION_INTERVAL = 10


class DivergedError(ArithmeticError):
    """A loss or a gradient is no longer finite."""


class Trainer:
    """A teacher, a student and an optimiser, which carry on from one round to the next."""

    def __init__(
        self, detector: Detector[Any], class_count: int, recipe: Recipe, seed: int = 0
    ) -> None:
        torch.manual_seed(seed)
        self.detector = detector
        self.recipe = recipe
        self.class_count = class_count
        self.student = detector.network(class_count)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False).eval()
        self.optimizer = self.student.optimizer()
        self.steps = 0
        self._peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._pseudo_label = PseudoLabeller(recipe)
        self._rng = np.random.default_rng(seed)

    def train(self, pool: Pool, length: Length) -> Iterator[float]:
        """One round. Yields the share done after each step; the caller's time is not counted."""
        seconds, steps, done = 0.0, 0, 0.0
        while done < 1:
            started = time.perf_counter()
            self.step(pool, rate_share=1 - (1 - FINAL_RATE_SHARE) * done)
            seconds, steps = seconds + time.perf_counter() - started, steps + 1
            done = length.share_done(seconds, steps)
            yield done

    def step(self, pool: Pool, rate_share: float = 1.0) -> dict[str, float]:
        """One step of burn-in or of mutual learning. Returns the weighted losses by name."""
        recipe = self.recipe
        self._make_room_for(len(pool.classes))
        if self.steps == recipe.burn_in_steps:
            self.teacher.load_state_dict(self.student.state_dict())

        losses = self._labelled_losses(pool)
        if self.steps >= recipe.burn_in_steps and recipe.unlabelled_weight and pool.unlabelled:
            for name, loss in self._unlabelled_losses(pool).items():
                losses[f"pseudo_{name}"] = recipe.unlabelled_weight * loss
        self._descend(torch.stack(list(losses.values())).sum(), rate_share)

        # A round may end within burn-in, so the teacher follows then too, over a shorter past.
        burn_in_keep = min(recipe.ema, self.steps / (self.steps + 9))
        keep = burn_in_keep if self.steps < recipe.burn_in_steps else recipe.ema
        ema_update(self.teacher, self.student, keep)
        self.steps += 1
        return {name: loss.item() for name, loss in losses.items()}

    def _labelled_losses(self, pool: Pool) -> dict[str, Tensor]:
        examples = self._draw(pool.labelled, self.recipe.labelled_batch)
        if pool.fresh and self._rng.random() < FRESH_PROBABILITY:
            examples[:1] = self._draw(pool.fresh, 1)
        batch = [self.detector.labelled_view(example, self._rng) for example in examples]
        comparison = self.student.compare(batch)
        return class_losses(comparison, self.recipe.focal_gamma) | box_losses(comparison)

    def _unlabelled_losses(self, pool: Pool) -> dict[str, Tensor]:
        """Class losses only: a confident box need not be a tight one."""
        self._keep_thresholds_current(pool)
        batch = []
        for image in self._draw(pool.unlabelled, self.recipe.unlabelled_batch):
            weak, strong = self.detector.weak_and_strong_views(image, self._rng)
            targets = self._pseudo_label(self._teacher_boxes(weak))
            batch.append(self._sometimes_blended(strong, targets, pool))
        return class_losses(self.student.compare(batch), self.recipe.focal_gamma)

    def _teacher_boxes(self, view: Any) -> Boxes:
        return one_class_each(detect(self.teacher, view))

    def _sometimes_blended(self, view: Any, targets: Targets, pool: Pool) -> tuple[Any, Targets]:
        if self._rng.random() >= self.recipe.blend_probability:
            return view, targets
        [example] = self._draw(pool.labelled, 1)
        other, known = self.detector.labelled_view(example, self._rng)
        return self.detector.blend(view, other), targets.merged(known)

    def _keep_thresholds_current(self, pool: Pool) -> None:
        recent = self._pseudo_label.recent
        if recent and self.steps % CALIBRATION_INTERVAL:
            return
        if not recent:
            for image in self._draw(pool.unlabelled, CALIBRATION_IMAGES):
                recent.append(self._teacher_boxes(self.detector.plain_view(image)))
        self._pseudo_label.calibrate(pool.box_rates)

    def _descend(self, loss: Tensor, rate_share: float) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.student.parameters(), MAX_GRADIENT_NORM)
        if not torch.isfinite(loss + norm):
            raise DivergedError
        warmth = min((self.steps + 1) / WARM_UP_STEPS, 1.0)
        for group, peak in zip(self.optimizer.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * warmth * rate_share
        self.optimizer.step()

    def _make_room_for(self, class_count: int) -> None:
        if class_count <= self.class_count:
            return
        history = self.optimizer.state
        self.student.grow(class_count)
        self.teacher.grow(class_count)
        self.teacher.requires_grad_(False)
        self.optimizer = self.student.optimizer()
        self.optimizer.state.update({p: history[p] for p in self.student.parameters()})
        self.class_count = class_count
        self._pseudo_label.recent.clear()

    def _draw(self, items: Sequence[T], count: int) -> list[T]:
        chosen = self._rng.choice(len(items), min(count, len(items)), replace=False)
        return [items[index] for index in chosen]

    def pseudo_rates(self) -> list[float]:
        """Pseudo-boxes per image for each class, lately. Empty until mutual learning begins."""
        return self._pseudo_label.rates()

    def state_dict(self) -> dict[str, Any]:
        """All that a later round needs beside the teacher."""
        return {
            "student": self.student.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.student.load_state_dict(state["student"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.steps = state["steps"]
