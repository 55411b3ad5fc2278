"""Fetches the images of tasks that do not come from our own image folder."""

import base64
import hashlib
import ipaddress
import socket
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import httpx

from backend.store.database import Store
from backend.store.facts import Link
from backend.store.records import Task
from backend.studio.client import Studio, explained, http_client
from backend.workspace import Workspace
from ubt_core.data.images import MAX_BYTES, inspect_image, match_browser
from ubt_core.errors import ImageError
from ubt_core.utils.files import staged

STUDIO_PATHS = ("/data/", "/storage-data/", "/tasks/")
CLOUD_SCHEMES = ("s3", "gs", "azure-blob")
OUTAGE_CODES = (401, 502, 503, 504)
MOST_REDIRECTS = 5


def with_image(task: Task, workspace: Workspace, store: Store, studio: Studio) -> Task:
    """The task with its image downloaded, or with the reason why the download failed."""
    if task.image or task.problem:
        return task
    name = f"{hashlib.sha256(task.source.encode()).hexdigest()[:12]}/{_file_name(task.source)}"
    path = workspace.downloads / name
    try:
        _download(_as_we_reach_it(task, store.get(Link)), studio, path)
        match_browser(path)
        image = replace(inspect_image(workspace.downloads, name), name=_display_name(task))
    except ImageError as error:
        path.unlink(missing_ok=True)
        store.images.put_problem(task.source, _display_name(task), path, error.reason)
        return replace(task, problem=error.reason)
    store.images.put(task.source, image)
    return replace(task, image=image)


def _as_we_reach_it(task: Task, link: Link) -> Task:
    """Label Studio may write its public address into a task, which a container cannot call."""
    if link.public_url and task.source.startswith(f"{link.public_url}/"):
        return replace(task, source=task.source.removeprefix(link.public_url))
    return task


def _path_in(source: str) -> str:
    try:
        address = urlsplit(source)
    except ValueError:
        return ""
    return parse_qs(address.query).get("d", [unquote(address.path)])[0]


def _file_name(source: str) -> str:
    name = PurePosixPath(_path_in(source).replace("\\", "/").replace("\0", "")).name
    return name[-60:].lstrip(".") or "image"


def _display_name(task: Task) -> str:
    """A name that is safe as a relative path, and different for each task."""
    return f"task-{task.id}-{_file_name(task.source)}"


def _download(task: Task, studio: Studio, path: Path) -> None:
    """Download a task's image.

    The token goes only to Label Studio, and other hosts must not be loopback or link-local.
    """
    home = httpx.URL(studio.url)
    try:
        url = _address(task, studio)
        vouched = False  # Label Studio's own redirects lead to the storages set up in it
        for _ in range(MOST_REDIRECTS):
            is_home = (url.scheme, url.netloc) == (home.scheme, home.netloc)
            if is_home and not url.path.removeprefix(home.path.rstrip("/")).startswith(
                STUDIO_PATHS
            ):
                raise ImageError(path, "the address is not one of Label Studio's files")
            with ExitStack() as stack:
                http = stack.enter_context(http_client(str(url)))
                request = http.build_request("GET", url, timeout=30)
                if is_home:  # an outage is no fault of this image
                    stack.enter_context(explained(studio.url))
                    request.headers.update(studio.api.get_auth_headers())
                elif not vouched:
                    _pin_to_allowed_address(request, path)
                response = http.send(request, stream=True)
                if is_home and response.status_code in OUTAGE_CODES:
                    response.raise_for_status()
                if not response.has_redirect_location:
                    return _save(response, path)
            url, vouched = url.join(response.headers["location"]), is_home
    except (httpx.HTTPError, httpx.InvalidURL, socket.gaierror, UnicodeError) as error:
        reason = f"it cannot be downloaded ({type(error).__name__}); check the task's address"
        raise ImageError(path, reason) from None
    raise ImageError(path, "its address redirects too often")


def _address(task: Task, studio: Studio) -> httpx.URL:
    if task.source.partition("://")[0] in CLOUD_SCHEMES:
        uri = base64.urlsafe_b64encode(task.source.encode()).decode()
        return httpx.URL(f"{studio.url}/tasks/{task.id}/resolve/", params={"fileuri": uri})
    url = httpx.URL(studio.url + task.source if task.source.startswith("/") else task.source)
    if url.scheme not in ("http", "https"):
        raise httpx.InvalidURL("not a web address")
    return url


def _pin_to_allowed_address(request: httpx.Request, path: Path) -> None:
    """Check the host's address and connect to exactly that one.

    Over HTTPS, the certificate check ensures this.
    """
    host = request.url.raw_host.decode()
    address = ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0])
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback or address.is_link_local or address.is_unspecified:
        raise ImageError(
            path, "its address is loopback or link-local; serve it through Label Studio instead"
        )
    if request.url.scheme == "http":
        request.url = request.url.copy_with(host=str(address))


def _save(response: httpx.Response, path: Path) -> None:
    if not response.is_success:
        raise ImageError(path, f"its address answers {response.status_code}; check the task")
    with staged(path) as draft, draft.open("wb") as file:
        for chunk in response.iter_bytes():
            file.write(chunk)
            if file.tell() > MAX_BYTES:
                break  # inspecting it names the limit
