"""Authentication: Label Studio sends the workspace's secret, and people sign in."""

import hmac
import secrets
from typing import Any

from flask import Blueprint, abort, redirect, render_template, request, session, url_for

from backend.workspace import LOGIN, Secrets

OPEN_ENDPOINTS = {"protocol.health", "access.login", "static"}


def access(keys: Secrets) -> Blueprint:
    routes = Blueprint("access", __name__)

    @routes.before_app_request
    def require_secret_or_login() -> Any:
        given = request.authorization.password if request.authorization else None
        if request.endpoint in OPEN_ENDPOINTS or _same(given, keys.backend_secret):
            return None
        if request.blueprint != "page" or "form_token" not in session:
            if request.endpoint == "page.index":
                return render_template("login.html", login=LOGIN), 401
            abort(401, "This needs the workspace's secret, or its login.")
        if request.method == "POST" and not _same(request.form.get("token"), session["form_token"]):
            abort(403, "This request did not come from the status page. Reload the page.")
        return None

    @routes.post("/login")
    def login() -> Any:
        if not _same(request.form.get("password", "").strip(), keys.password):
            return render_template("login.html", login=LOGIN, refused=True), 401
        session["form_token"] = secrets.token_hex(16)
        return redirect(url_for("page.index"))

    return routes


def _same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(), expected.encode())
