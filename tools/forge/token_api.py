"""Requests to a forge on which the bot is an ordinary account with an access token."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar
from urllib.parse import urljoin

import requests

from tools.common.certificates import trusted_authorities
from tools.common.environment import ForgeSecret
from tools.common.text import decode
from tools.config.sections import TokenForgeSection
from tools.forge.base import CredentialsError, Notes, clock_offset_s
from tools.forge.failures import Failures
from tools.forge.pauses import Pauses

Settings = TypeVar("Settings", bound=TokenForgeSection)


class TokenApi(ABC, Generic[Settings]):
    token_variable: ForgeSecret
    failures: Failures
    # The word before the token in the header `Authorization`.
    scheme: str

    def __init__(self, settings: Callable[[], Settings], notes: Notes | None = None) -> None:
        self.settings, self.notes = settings, notes or Notes()
        self._pauses = Pauses(self.failures.forge, self.notes)
        self.clock_offset_s = 0.0
        self._inherited_token = self.token_variable.take()
        self._per_thread = threading.local()

    @property
    @abstractmethod
    def api_url(self) -> str: ...

    @abstractmethod
    def path_of(self, repo: str) -> str: ...

    def token(self) -> str:
        """A file is read each time, so that a new token needs no restart."""
        path, variable = self.settings().token_file, self.token_variable
        place, section = f"`{path or variable}`", self.failures.forge.lower()
        hint = f"Put the bot's access token in `[{section}] token_file`, or in `{variable}`."
        try:
            token = (decode(path.read_bytes()) if path else self._inherited_token).strip()
        except OSError as error:
            raise CredentialsError(
                f"The token in {place} can't be read: {error.strerror}.", hint
            ) from error
        # Also since `requests` quotes a malformed header in its error.
        if not re.fullmatch(r"[\w.-]+", token, re.ASCII):
            raise CredentialsError(f"{place} holds {'more than a' if token else 'no'} token.", hint)
        return token

    def in_repo(self, repo: str, method: str, path: str, body: object = None) -> Any:
        return self.request(method, self.path_of(repo) + path, json=body)

    def request(self, method: str, path: str, **content: Any) -> Any:
        return self._send(method, path, **content)[0]

    def _send(self, method: str, path: str, **content: Any) -> tuple[Any, Mapping[str, str]]:
        forge, token, api_url = self.failures.forge, self.token(), self.api_url

        # As `auth`, since a `~/.netrc` would replace a plain header.
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"{self.scheme} {token}"
            return request

        if not hasattr(self._per_thread, "session"):
            self._per_thread.session = requests.Session()
        request = f"`{method} {path}`"
        send = partial(
            self._per_thread.session.request,
            method,
            auth=authorize,
            timeout=self.settings().api_timeout,
            verify=trusted_authorities() or True,
            # `requests` would turn a write into a GET that seems to succeed.
            allow_redirects=method == "GET",
            **content,
        )
        try:
            with self._pauses.request(forge, method):
                reply = send(api_url + path)
                renamed = urljoin(api_url, reply.headers.get("location", ""))
                if reply.is_redirect and renamed.startswith(f"{api_url}/"):
                    reply = send(renamed)
                if reply.status_code == 401:  # the forge's own message may quote the token
                    refused = f"{forge} refused the bot's token for {request}."
                    raise CredentialsError(refused, "Generate a new one.")
                if reply.status_code >= 300:
                    status = reply.status_code
                    raise self.failures.of_reply(request, status, reply.headers, reply.text)
            answer = reply.json() if reply.content else None
        except requests.RequestException as error:
            raise self.failures.of_no_reply(request, error) from error
        self.clock_offset_s = clock_offset_s(reply.headers.get("date"))
        return answer, reply.headers
