"""Downloads, against two small servers of the test's own."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backend.store.facts import Link
from backend.studio.client import Studio, StudioError
from backend.studio.downloads import with_image
from tests.e2e.harness import free_port

TOKEN = "a" * 40


@pytest.fixture
def serve(fruit):
    servers = []

    def serve(redirect_to=None):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                seen.append((self.path, self.headers["Authorization"]))
                redirected = redirect_to and "/resolve/" in self.path
                self.send_response(303 if redirected else 200)
                self.send_header("Location", f"{redirect_to}/signed.jpg")
                self.end_headers()
                self.wfile.write(
                    b"" if redirected else (fruit / "images/fruit-0001.jpg").read_bytes()
                )

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", seen

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def fetch(workspace, store):
    def fetch(studio_url, source):
        store.tasks.put(1, source, "now")
        return with_image(store.tasks.get(1), workspace, store, Studio(studio_url, TOKEN, 1))

    return fetch


@pytest.mark.parametrize("source", ["/data/upload/1/a.jpg", "/data/local-files/?d=../../a.jpg"])
def test_label_studios_files_come_with_its_token(serve, fetch, workspace, source):
    url, seen = serve()
    image = fetch(url, source).image
    assert seen == [(source, f"Token {TOKEN}")]
    assert (image.name, image.size) == ("task-1-a.jpg", (640, 480))
    assert image.path.resolve().is_relative_to(workspace.downloads)


def test_a_bucket_is_reached_through_label_studio_and_never_sees_the_token(serve, fetch):
    bucket, seen = serve()
    assert fetch(serve(redirect_to=bucket)[0], "s3://bucket/a.jpg").image
    assert seen == [("/signed.jpg", None)]


def test_task_data_reaches_no_other_local_server_file_or_api(serve, fetch, fruit):
    (url, asked), (other, seen) = serve(), serve()
    assert "loopback" in fetch(url, f"{other}/a.jpg").problem
    assert "loopback" in fetch(url, other.replace("127.0.0.1", "localhost")).problem
    assert fetch(url, (fruit / "images/fruit-0001.jpg").as_uri()).problem
    assert fetch(url, str(fruit / "images/fruit-0001.jpg")).problem
    assert fetch(url, "/data/../api/projects/").problem
    assert seen == asked == []


def test_an_outage_is_not_held_against_the_image(fetch, store):
    with pytest.raises(StudioError, match="Cannot reach"):
        fetch(f"http://127.0.0.1:{free_port()}", "/data/upload/1/a.jpg")
    assert not store.images.problems()


def test_label_studios_public_address_is_reached_by_ours(serve, fetch, store):
    (url, asked), (public, seen) = serve(), serve()
    store.put(Link(public_url=public))
    assert fetch(url, f"{public}/data/local-files/?d=a.jpg").image
    assert (asked, seen) == ([("/data/local-files/?d=a.jpg", f"Token {TOKEN}")], [])
