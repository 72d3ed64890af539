"""The dashboard's Flask app: what it lets in, and what it allows a browser to do."""

import ipaddress
import logging
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response, abort, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from eessi_bot.web.dashboard import display
from eessi_bot.web.dashboard.condition import condition
from eessi_bot.web.dashboard.pages import pages
from tools.common.errors import BotError
from tools.config.model import Config

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def create_app(
    config: Callable[[], Config], state_dir: Path, local_name: str | None = "localhost"
) -> Flask:
    """`local_name` is the loopback address that it listens on; None if it is open to others."""
    app = Flask(__name__)
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(display.FILTERS)
    app.register_blueprint(pages(config, state_dir))

    @app.context_processor
    def instance() -> dict[str, object]:
        return {"instance": config().github.app_name, "condition": condition(state_dir)}

    @app.before_request
    def admit() -> None:
        # Any web site can point its own name at 127.0.0.1, and then read these pages as its own.
        if local_name and not _is_local(request.headers.get("Host", ""), local_name):
            abort(Response("This dashboard answers only as localhost.\n", 421, None, "text/plain"))
        if request.method not in ("GET", "HEAD"):
            abort(Response("It is read-only.\n", 405, {"Allow": "GET, HEAD"}, "text/plain"))

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-cache")
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[str, int]:
        page = render_template("problem.html", title=error.name, text=error.description)
        return page, error.code or 500

    @app.errorhandler(BotError)
    def explain(error: BotError) -> tuple[str, int]:
        log.warning("dashboard: %s", error.message)
        return render_template("problem.html", title="Nothing to show", text=str(error)), 503

    return app


def _is_local(host_header: str, local_name: str) -> bool:
    """On any port, since an SSH tunnel may end on another."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name in ("localhost", local_name.lower()) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
