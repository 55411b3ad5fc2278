"""Commands that run the service until they are stopped."""

import os
import signal
import sys
import webbrowser
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from backend.cli.console import loading, print_left_out, progress_bars
from backend.cli.options import (
    ANNOTATIONS,
    DEFAULT_WORKSPACE,
    DETECTOR,
    FRAME_RATE_OPTION,
    ORDER,
    RECIPE,
    Backbone,
    Config,
    Device,
    Images,
    NoBrowser,
    NoPretrained,
    Port,
    Pretrained,
    StudioPort,
    Weights,
    WorkspaceFolder,
    absolute,
    chosen_pretrained,
    detector_options,
)
from ubt_core.errors import UserError
from ubt_core.progress import Progress
from ubt_core.selection.orders import Order

if TYPE_CHECKING:
    from backend.service.supervisor import Service
    from backend.workspace.choices import Choices

DEMO_IMAGES = 120

Host = Annotated[
    str,
    Option(metavar="ADDRESS", help="The address to listen on. 0.0.0.0 opens it to your network."),
]
ChosenDetector = Annotated[str | None, DETECTOR]
ChosenRecipe = Annotated[str | None, RECIPE]
ChosenOrder = Annotated[Order | None, ORDER]
Launcher = Annotated[
    str | None,
    Option(
        metavar="COMMAND", help="A command such as torchrun that runs training. '' turns it off."
    ),
]

commands = Typer()


@commands.command()
def up(
    images: Images,
    labels: Annotated[
        str, Option(metavar="A,B", help="The class names. A later start can add more.")
    ] = "",
    annotations: Annotated[Path | None, ANNOTATIONS] = None,
    ignore_splits: Annotated[
        bool, Option("--ignore-splits", help="Train on imported val and test images too.")
    ] = False,
    frame_rate: Annotated[float | None, FRAME_RATE_OPTION] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A model folder to start from.")
    ] = None,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
    host: Host = "127.0.0.1",
    port: Port = 9090,
    studio_port: StudioPort = 8080,
    no_browser: NoBrowser = False,
    detector: ChosenDetector = None,
    backbone: Backbone = None,
    config: Config = None,
    weights: Weights = None,
    recipe: ChosenRecipe = None,
    order: ChosenOrder = None,
    pretrained: Pretrained = None,
    no_pretrained: NoPretrained = False,
    launcher: Launcher = None,
    device: Device = "auto",
) -> None:
    """Start or resume a labelling job on a folder of images.

    This runs Label Studio and the assistant until you press Ctrl-C. The image folder is only read.
    Example: ubt up photos --labels pear,leaf
    """
    with loading():
        from backend.service import starting
        from backend.studio.interface import parse_label_list

    inputs = starting.Inputs(
        images, parse_label_list(labels), annotations, model, frame_rate, ignore_splits
    )
    options = detector_options(backbone, config, weights)
    choices = _choices(detector, options, recipe, launcher, pretrained, no_pretrained, order)
    _serve(
        lambda bars: starting.up(workspace, inputs, choices, host, port, studio_port, bars),
        not no_browser,
    )


@commands.command()
def demo(
    workspace: WorkspaceFolder = Path("ubt-demo"),
    port: Port = 9090,
    studio_port: StudioPort = 8080,
    no_browser: NoBrowser = False,
) -> None:
    """Start a job on generated pictures of fruit."""
    from backend.workspace import Workspace
    from ubt_core.data.synthetic import FRUIT, write_fruit_dataset

    folder = Workspace.create(workspace).root / "demo"
    if not (folder / "truth.json").exists():
        with progress_bars() as progress:
            write_fruit_dataset(folder, DEMO_IMAGES, progress=progress)
    up(
        folder / "images",
        labels=",".join(FRUIT),
        no_pretrained=True,  # it knows apples, but not drawn ones
        workspace=workspace,
        port=port,
        studio_port=studio_port,
        no_browser=no_browser,
    )


@commands.command()
def connect(
    url: Annotated[str, Argument(metavar="URL", help="Label Studio's address.")],
    project: Annotated[int, Option(metavar="ID", help="The number in the project's address.")],
    backend_url: Annotated[
        str | None, Option(metavar="URL", help="This backend's address, as Label Studio sees it.")
    ] = None,
    click_tool: Annotated[
        bool, Option("--click-tool", help="Add the one-click box tool to the labelling interface.")
    ] = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
    host: Host = "127.0.0.1",
    port: Port = 9090,
    detector: ChosenDetector = None,
    backbone: Backbone = None,
    config: Config = None,
    weights: Weights = None,
    recipe: ChosenRecipe = None,
    order: ChosenOrder = None,
    pretrained: Pretrained = None,
    no_pretrained: NoPretrained = False,
    launcher: Launcher = None,
    device: Device = "auto",
) -> None:
    """Assist a project in your own Label Studio.

    The access token is read from LABEL_STUDIO_API_KEY. This changes some of the project's settings,
    and `ubt disconnect` restores them.
    """
    with loading():
        from backend.service import starting
        from backend.studio.client import Studio

    if not (token := os.environ.get("LABEL_STUDIO_API_KEY", "").strip()):
        raise UserError(
            "Set LABEL_STUDIO_API_KEY to a token from Label Studio's Account & Settings."
        )
    studio = Studio(starting.web_address(url, "URL"), token, project)
    options = detector_options(backbone, config, weights)
    choices = _choices(detector, options, recipe, launcher, pretrained, no_pretrained, order)
    _serve(
        lambda bars: starting.connect(
            workspace, studio, token, choices, host, port, backend_url, click_tool, bars
        )
    )


@commands.command()
def disconnect(workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Remove the assistant from your own Label Studio.

    Annotations are kept. Stop `ubt connect` first, and make sure that nobody has a task open,
    because Label Studio fails a Submit whose prediction was deleted.
    """
    from backend.store.facts import Link
    from backend.studio.attachment import detach_backend
    from backend.studio.client import Studio
    from backend.studio.sync import sync
    from backend.workspace import Workspace

    opened = Workspace.open(workspace)
    with opened.store() as store, opened.claimed():
        if store.get(Link).image_folder:
            raise UserError("This workspace has its own Label Studio, so there is nothing to undo.")
        studio = Studio.of(opened)
        sync(opened, studio)
        detach_backend(store, studio)
    print(
        "Removed the model, its webhook, predictions, Review tab and click tool, "
        "and restored the settings."
    )


def _choices(
    detector: str | None,
    options: dict[str, str],
    recipe: str | None,
    launcher: str | None,
    pretrained: str | None,
    no_pretrained: bool,
    order: Order | None,
) -> "Choices":
    from backend.workspace.choices import Choices

    recipe = recipe and absolute(recipe)
    pretrained = chosen_pretrained(pretrained, no_pretrained)
    return Choices(detector, options, recipe, launcher, pretrained, order)


def _serve(
    start: "Callable[[Progress], AbstractContextManager[Service]]", browse: bool = False
) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # heed nohup
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        with progress_bars() as progress:
            service = stack.enter_context(start(progress))
        address = _announce(service)
        # With no screen, a text browser would take over the terminal.
        if browse and (
            sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        ):
            webbrowser.open(address)
        service.supervise()
    print("Stopped. The same command resumes.", file=sys.stderr)


def _announce(service: "Service") -> str:
    from backend.store.facts import Link
    from backend.workspace import LOGIN

    link = service.store.get(Link)
    if service.summary:
        print(service.summary)
    print_left_out(list(service.store.images.problems().items()), "`ubt status --json`")
    address = f"{link.public_url}/projects/{link.project}/data"
    lines = [
        f"\nLabel Studio is ready: {address}",
        f"  Status page: {link.page_url}",
        *([f"  Email:       {LOGIN}"] if link.image_folder else []),
        f"  Password:    {service.workspace.secrets().password}",
        *service.notes,
        "Sign in and press “Label All Tasks”. Boxes appear after a few images. Ctrl-C stops.\n",
    ]
    print("\n".join(lines), flush=True)
    return address
