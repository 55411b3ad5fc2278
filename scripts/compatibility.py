"""Runs the `ubt connect` tests on a Label Studio release, with PostgreSQL and a real S3 store.

Label Studio gets the settings of compose.yaml. PostgreSQL's programs and SeaweedFS's `weed` must be
on PATH; conda-forge has both. Run it from the checkout, with `python -m`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import yaml

from backend.studio.embedded import create_environment
from labelstudio_config import LABEL_STUDIO_VERSION
from tests.e2e.harness import free_port, wait_for
from tests.e2e.team import Buckets, Server

PASSWORD, TOKEN = "only-for-this-run", "5" * 40


@contextmanager
def running(command, log, is_ready, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        wait_for(lambda: process.poll() is not None or is_ready(), 900)
        if process.poll() is not None:
            sys.exit(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
        yield
    finally:
        process.terminate()
        process.wait()


def answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url, trust_env=False).status_code < 500
    return False


@contextmanager
def postgres(folder):
    """Yields its port."""
    port, user = str(free_port()), "nobody" if os.geteuid() == 0 else None  # it refuses root
    folder.mkdir()
    (folder / "password").write_text(PASSWORD)
    if user:
        shutil.chown(folder, user)
    options = {"user": user, "cwd": folder}
    create = "initdb -D data -U postgres -E UTF8 -A scram-sha-256 --pwfile password --no-sync"
    subprocess.run(create.split(), check=True, capture_output=True, **options)
    command = ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
    probe = ["pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
    with running(command, folder / "log", lambda: not subprocess.call(probe), **options):
        yield port


@contextmanager
def object_store(folder):
    folder.mkdir()
    keys = {"accessKey": "ubt", "secretKey": PASSWORD}
    identity = {"name": "ubt", "credentials": [keys], "actions": ["Admin", "Read", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [
        "weed",
        "server",
        "-ip=127.0.0.1",
        "-dir=.",
        "-s3",
        "-s3.config=s3.json",
        "-s3.port.iceberg=0",
    ]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=50"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with running(command, folder / "log", lambda: answers(endpoint), cwd=folder):
        yield Buckets(
            upload_url=f"http://127.0.0.1:{ports['filer.port']}/buckets",
            settings={
                "s3_endpoint": endpoint,
                "region_name": "us-east-1",
                "aws_access_key_id": keys["accessKey"],
                "aws_secret_access_key": keys["secretKey"],
            },
        )


@contextmanager
def label_studio(folder, version, database_port):
    """Yields its address. Local files go in `folder`/images."""
    (folder / "images").mkdir(parents=True)
    environment, port = folder / "environment", str(free_port())
    create_environment(environment, version)
    compose = yaml.safe_load(Path("compose.yaml").read_text())
    settings = compose["services"]["label-studio"]["environment"] | {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "POSTGRE_HOST": "127.0.0.1",
        "POSTGRE_PORT": database_port,
        "POSTGRE_PASSWORD": PASSWORD,
        "LABEL_STUDIO_PASSWORD": PASSWORD,
        "LABEL_STUDIO_USER_TOKEN": TOKEN,
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT": str(folder),
    }
    command = [environment / "bin/label-studio", "start", "--no-browser", "--port", port]
    command += ["--internal-host", "127.0.0.1"]
    url = f"http://127.0.0.1:{port}"
    with running(command, folder / "log", lambda: answers(f"{url}/health/"), env=settings):
        yield url


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", default=LABEL_STUDIO_VERSION, help="Label Studio's")
    parser.add_argument("--legacy-token", action="store_true", help="instead of a personal one")
    args, pytest_options = parser.parse_known_args()
    if missing := [name for name in ("initdb", "postgres", "weed") if not shutil.which(name)]:
        sys.exit(f"Put {' and '.join(missing)} on PATH.")

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        scratch.chmod(0o711)
        database_port = stack.enter_context(postgres(scratch / "postgres"))
        server = Server(
            buckets=stack.enter_context(object_store(scratch / "s3")),
            url=stack.enter_context(label_studio(scratch / "studio", args.version, database_port)),
            password=PASSWORD,
            files=scratch / "studio/images",
            legacy_token=TOKEN if args.legacy_token else None,
        )
        tests = [sys.executable, "-m", "pytest", "-v", "tests/e2e/test_own_studio.py"]
        variables = os.environ | {"UBT_TEST_SERVER": server.model_dump_json()}
        sys.exit(subprocess.call([*tests, *pytest_options], env=variables))


if __name__ == "__main__":
    main()
