"""Downloads, against two small servers of the test's own."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import jwt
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
    with pytest.raises(StudioError, match=r"Cannot reach.*localhost is the container"):
        fetch(f"http://127.0.0.1:{free_port()}", "/data/upload/1/a.jpg")
    assert not store.images.problems()


def test_label_studios_public_address_is_reached_by_ours(serve, fetch, store):
    (url, asked), (public, seen) = serve(), serve()
    store.put(Link(public_url=public))
    assert fetch(url, f"{public}/data/local-files/?d=a.jpg").image
    assert (asked, seen) == ([("/data/local-files/?d=a.jpg", f"Token {TOKEN}")], [])


@pytest.fixture
def network(monkeypatch, fruit):
    """Every request is answered in memory, and every name has the address that the test sets."""

    class Network(list):
        address = "203.0.113.7"

        def answer(self, request):
            self.append((request.url.host, request.headers.get("Authorization")))
            if "refresh" in request.url.path:
                return httpx.Response(200, json={"access": signed("access", -1, len(self))})
            return httpx.Response(200, content=(fruit / "images/fruit-0001.jpg").read_bytes())

    network = Network()
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda _, r: network.answer(r))
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: [(0, 0, 0, "", (network.address, 0))])
    return network


def signed(kind, seconds_left, number=0):
    claims = {"token_type": kind, "exp": time.time() + seconds_left, "jti": str(number)}
    return jwt.encode(claims, jwt.Key.load("k" * 32, "HS256"))


def test_a_web_address_is_read_without_the_token_unless_it_is_link_local(network, fetch):
    assert fetch("https://studio.example", "https://photos.example/a.jpg").image
    network.address = "169.254.7.7"
    assert "link-local" in fetch("https://studio.example", "https://photos.example/b.jpg").problem
    assert network == [("photos.example", None)]


def test_a_personal_token_renews_itself(network, workspace, store):
    studio = Studio("https://studio.example", signed("refresh", 10**6), 1)
    for task_id in (1, 2):
        store.tasks.put(task_id, f"/data/upload/1/{task_id}.jpg", "now")
        assert with_image(store.tasks.get(task_id), workspace, store, studio).image
    first, second = (header for _, header in network if header)
    assert first != second and first.startswith("Bearer ")
