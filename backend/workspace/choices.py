"""The options given at a start of the service, which override the stored set-up."""

import shlex
import shutil
import sysconfig
from dataclasses import dataclass, field

from backend.store.facts import Setup
from ubt_core.errors import UserError
from ubt_core.modeling.registry import check_detector
from ubt_core.selection.orders import Order
from ubt_core.training.recipe import recipe_named


@dataclass(frozen=True)
class Choices:
    """None keeps the stored value. An empty `launcher` or `pretrained` turns that feature off."""

    detector: str | None = None
    detector_options: dict[str, str] = field(default_factory=dict)
    recipe: str | None = None
    launcher: str | None = None
    pretrained: str | None = None
    order: Order | None = None

    def applied_to(self, setup: Setup) -> Setup:
        """The new set-up, checked as far as it can be without torch."""
        setup = setup.model_copy(deep=True)
        if self.detector not in (None, setup.detector):
            setup.detector, setup.detector_options = str(self.detector), {}
        setup.detector_options |= self.detector_options
        if self.recipe is not None:
            setup.recipe = self.recipe
        if self.launcher is not None:
            setup.launcher = self.launcher.strip() or None
        if self.pretrained is not None:
            setup.pretrained = self.pretrained or None
        setup.order = self.order or setup.order

        check_detector(setup.detector, setup.detector_options)
        recipe_named(setup.recipe)
        if setup.launcher:
            launcher_command(setup.launcher)
        return setup


def launcher_command(launcher: str) -> list[str]:
    """Split the launcher into arguments.

    Its program is looked for beside this Python first, where torchrun is installed.
    """
    try:
        program, *arguments = shlex.split(launcher)
    except ValueError as error:
        raise UserError(f"Cannot read --launcher {launcher!r}: {error}.") from error
    found = shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)
    if not found:
        raise UserError(
            f"There is no program {program!r}. Give another --launcher, or '' for none."
        )
    return [found, *arguments]
