"""Commands that run the service until they are stopped."""

from __future__ import annotations

import signal
import sys
import webbrowser
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from backend.cli.console import progress_bars
from backend.cli.options import (
    DEFAULT_WORKSPACE,
    Images,
    NoBrowser,
    Port,
    StudioPort,
    WorkspaceFolder,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    from backend.service import Service
    from ubt_core.progress import Progress

DEMO_IMAGES = 120
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

commands = Typer()


@commands.command()
def up(
    images: Images,
    labels: Annotated[str, Option(metavar="A,B", help="The classes. Later runs only add.")] = "",
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
    port: Port = 9090,
    studio_port: StudioPort = 8080,
    no_browser: NoBrowser = False,
) -> None:
    """Start Label Studio and the assistant on a folder of images, or resume."""
    from backend.service import embedded_service
    from backend.studio.interface import parse_label_list

    names = parse_label_list(labels)
    _serve(
        lambda progress: embedded_service(workspace, images, names, port, studio_port, progress),
        browse=not no_browser,
    )


@commands.command()
def demo(
    workspace: WorkspaceFolder = Path("ubt-demo"),
    port: Port = 9090,
    studio_port: StudioPort = 8080,
    no_browser: NoBrowser = False,
) -> None:
    """Try it on generated pictures of fruit."""
    from backend.workspace import Workspace
    from ubt_core.data.synthetic import FRUIT, write_fruit_dataset

    folder = Workspace.create(workspace).root / "demo"
    if not (folder / "truth.json").exists():
        with progress_bars() as progress:
            write_fruit_dataset(folder, DEMO_IMAGES, progress=progress)
    up(
        folder / "images",
        labels=",".join(FRUIT),
        workspace=workspace,
        port=port,
        studio_port=studio_port,
        no_browser=no_browser,
    )


def _serve(start: Callable[[Progress], AbstractContextManager[Service]], *, browse: bool) -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # heed nohup
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        with progress_bars() as progress:
            service = stack.enter_context(start(progress))
        address = _announce(service)
        if browse:
            webbrowser.open(address)
        service.supervise()
    print("Stopped. The same command resumes.", file=sys.stderr)


def _announce(service: Service) -> str:
    from backend.cli.project import print_unreadable
    from backend.workspace import LOGIN

    with service.workspace.store() as store:
        print_unreadable(store.images.problems())
    address = f"{service.studio.url}/projects/{service.studio.project}/data"
    print(
        f"\nLabel Studio is ready: {address}\n"
        f"  Email:    {LOGIN}\n"
        f"  Password: {service.workspace.secrets().password}\n"
        "Press “Label All Tasks”. Boxes appear after the first few images. Ctrl-C stops.\n",
        flush=True,
    )
    return address
