"""Reads the clicks that Label Studio sends in the `context` of a `/predict` call."""

from typing import Any

from pydantic import BaseModel, Field

from backend.studio.regions import Region, regions_of

MOST_POINTS = 20


class Prompt(BaseModel):
    """A point, in percent of the image."""

    x: float = Field(allow_inf_nan=False)
    y: float = Field(allow_inf_nan=False)

    @property
    def point(self) -> tuple[float, float]:
        return self.x / 100, self.y / 100


class ClickRequest(BaseModel):
    """The last prompt is the new click. The others were made before an answer had come."""

    task: int
    prompts: list[Prompt]
    on_screen: list[Region]


def click_request(task: int, context: dict[str, Any], drafts: object) -> ClickRequest | None:
    """The click in a `/predict` context, or None if it holds no point.

    Only the embedded Label Studio says what is on the screen. For another, the annotator's draft
    is the best that is known.
    """
    prompts = [
        Prompt.model_validate(region["value"])
        for region in regions_of(context)
        if region.get("type") in ("keypoint", "keypointlabels")
    ]
    draft = drafts[0] if isinstance(drafts, list) and len(drafts) == 1 else None
    screen = context.get("screen") or draft
    on_screen = regions_of(screen) if isinstance(screen, dict) else []
    request = ClickRequest(task=task, prompts=prompts[-MOST_POINTS:], on_screen=on_screen)
    return request if prompts else None
