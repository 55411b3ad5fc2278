"""The Flask application, and the server that runs it."""

import hmac
import logging
import socket
import threading
from typing import Any

from flask import Flask, request
from pydantic import ValidationError
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from backend.web.protocol import protocol
from backend.workspace import Workspace

MAX_REQUEST_BYTES = 200_000_000
THREADS = 32
"""Enough that `/predict` calls waiting for the worker never hold up `/health`."""


def create_app(workspace: Workspace) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.register_blueprint(protocol(workspace))
    secret = workspace.secrets().backend_secret.encode()

    @app.before_request
    def require_secret() -> tuple[dict[str, Any], int] | None:
        given = request.authorization.password if request.authorization else None
        if request.endpoint == "protocol.health" or hmac.compare_digest(
            (given or "").encode(), secret
        ):
            return None
        return {"error": "This needs the workspace's secret, as the basic-auth password."}, 401

    @app.errorhandler(ValidationError)
    def malformed(error: ValidationError) -> tuple[dict[str, Any], int]:
        fault = error.errors()[0]
        return {
            "error": f"Malformed request: {'.'.join(map(str, fault['loc']))} {fault['msg']}"
        }, 400

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    return app


def serve_in_background(workspace: Workspace, listener: socket.socket) -> None:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        create_app(workspace),
        sockets=[listener],
        threads=THREADS,
        max_request_body_size=MAX_REQUEST_BYTES,
    )
    threading.Thread(target=server.run, name="web", daemon=True).start()
