"""The dashboard's Flask app: what it lets in, and what it allows a browser to do."""

import ipaddress
import logging
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response, abort, g, render_template, request
from jinja2 import StrictUndefined
from werkzeug import Response as BaseResponse
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.proxy_fix import ProxyFix

from eessi_bot.web.dashboard import display
from eessi_bot.web.dashboard.access import Access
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
# The refusal page needs the first.
_OPEN_PATHS = "/static/style.css", "/metrics"


def create_app(
    config: Callable[[], Config], state_dir: Path, local_name: str | None = "localhost"
) -> Flask:
    """`local_name` is the loopback address that it listens on; None if it is open to others."""
    app = Flask(__name__)
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(display.FILTERS)
    app.register_blueprint(pages(config, state_dir))
    # Anyone may send these headers: they change only the links and the cookie that the sender gets.
    app.wsgi_app = ProxyFix(app.wsgi_app, x_for=0, x_proto=1, x_prefix=1)  # type: ignore[method-assign]
    access = Access(state_dir)

    @app.context_processor
    def instance() -> dict[str, object]:
        if not g.get("is_admitted"):
            return {}
        return {"instance": config().instance_name, "condition": condition(state_dir)}

    @app.before_request
    def admit() -> BaseResponse | tuple[str, int] | None:
        # Any web site can point its own name at 127.0.0.1, and then read these pages as its own.
        if local_name and not _is_local(request.headers.get("Host", ""), local_name):
            abort(Response("This dashboard answers only as localhost.\n", 421, None, "text/plain"))
        if request.method not in ("GET", "HEAD"):
            abort(Response("It is read-only.\n", 405, {"Allow": "GET, HEAD"}, "text/plain"))
        if request.path in _OPEN_PATHS:
            return None
        if config().dashboard.require_token:
            if "token" in request.args:
                return access.trade_token() or locked()
            if not access.has_cookie():
                return locked()
        g.is_admitted = True
        return None

    def locked() -> tuple[str, int]:
        return render_template("locked.html"), 403

    def problem(title: str, text: str | None, status: int) -> tuple[str, int]:
        """The full page tells how the bot is doing, which is not for everyone."""
        if not g.get("is_admitted"):
            return title, status
        return render_template("problem.html", title=title, text=text), status

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[str, int]:
        return problem(error.name, error.description, error.code or 500)

    @app.errorhandler(BotError)
    def explain(error: BotError) -> tuple[str, int]:
        log.warning("dashboard: %s", error.message)
        return problem("Nothing to show", str(error), 503)

    return app


def _is_local(host_header: str, local_name: str) -> bool:
    """On any port, since an SSH tunnel may end on another."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name in ("localhost", local_name.lower()) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
