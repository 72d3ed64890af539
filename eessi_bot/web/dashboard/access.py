"""Who may see the dashboard: those who have opened a link with the secret of the bot's account."""

import hashlib
import hmac
import os
import re
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from flask import redirect, request
from itsdangerous import TimestampSigner
from werkzeug import Response

from tools.common.errors import BotError

_COOKIE_LASTS_S = 86400


class Access:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "dashboard-token"

    def token(self) -> str:
        """It is read each time, so deleting its file ends all links and cookies at once."""
        try:
            return self._read() or self._make()
        except OSError as error:
            raise BotError(
                f"The dashboard's secret `{self._path}` can't be used: {error.strerror}.",
                "Run this as the bot's account, which must be able to write in that directory.",
            ) from error

    def has_cookie(self) -> bool:
        token = self.token()
        value = request.cookies.get(_cookie_name(token), "")
        return _signer(token).validate(value, max_age=_COOKIE_LASTS_S)

    def trade_token(self) -> Response | None:
        """A cookie for the right token, and the same page without the token in its address."""
        token, given = self.token(), request.args.get("token", "").strip()
        if not hmac.compare_digest(given.encode(), token.encode()):
            return None
        query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        path = "/" + quote(request.script_root + request.path).lstrip("/")
        response = redirect(path + (query and f"?{query}"), 303)
        response.headers["Cache-Control"] = "no-store"
        # Browsers send it to all ports of a host, so it expires and does not reveal the token.
        response.set_cookie(
            _cookie_name(token),
            _signer(token).sign("admitted").decode(),
            max_age=_COOKIE_LASTS_S,
            path=request.script_root or "/",
            secure=request.is_secure,
            httponly=True,
            samesite="Lax",
        )
        return response

    def _read(self) -> str:
        with suppress(FileNotFoundError), self._path.open(errors="replace") as file:
            is_private = not os.fstat(file.fileno()).st_mode & (stat.S_IRWXG | stat.S_IRWXO)
            if is_private and re.fullmatch(r"[\w-]{32,}", token := file.read().strip(), re.ASCII):
                return token
            # Others may have read it, or could guess it.
            self._path.unlink()
        return ""

    def _make(self) -> str:
        with tempfile.NamedTemporaryFile("w", dir=self._path.parent, prefix=".draft-") as draft:
            print(secrets.token_hex(24), file=draft, flush=True)
            # Unlike a rename, this keeps a secret that another process has just made and shown.
            with suppress(FileExistsError):
                self._path.hardlink_to(draft.name)
        if token := self._read():
            return token
        raise BotError(
            f"The dashboard's secret `{self._path}` can't be kept from other accounts.",
            "Set `[buildenv] state_dir` to a directory on a file system with permissions.",
        )


def _signer(token: str) -> TimestampSigner:
    return TimestampSigner(token, digest_method=hashlib.sha256)


def _cookie_name(token: str) -> str:
    """Two bots whose dashboards are both reached as localhost must not replace each other's."""
    return f"eessi-bot-{hashlib.sha256(token.encode()).hexdigest()[:8]}"
