"""Headless Chromium, the system's own, driven by Playwright."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.services import require

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_PATIENCE_MS = 120_000


class Browser:
    def __init__(self, chromium):
        self._chromium = chromium
        # What pages asked of other hosts, which they don't get; and their dialogs' texts.
        self.outside_requests, self.dialogs = [], []

    def page(self, url=None, *, width=1280, height=900, **options):
        """A Playwright page with cookies of its own; `options` go to `new_context`.

        `page.content()` is the rendered DOM, and a page or a locator has `screenshot(path=...)`.
        """
        context = self._chromium.new_context(viewport={"width": width, "height": height}, **options)
        context.set_default_timeout(_PATIENCE_MS)
        context.on("request", self._note_request)
        context.on("dialog", self._note_dialog)
        page = context.new_page()
        if url:
            page.goto(url)
        return page

    def _note_request(self, request):
        address = urlsplit(request.url)
        if address.scheme in ("http", "https") and address.hostname != "127.0.0.1":
            self.outside_requests.append(request.url)

    def _note_dialog(self, dialog):
        self.dialogs.append(dialog.message)
        dialog.dismiss()


@contextmanager
def browser():
    """A thread can have only one at a time, so keep it in a fixture of at most module scope."""
    program = require("chromium", "chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program, args=_FLAGS, timeout=_PATIENCE_MS
        )
        try:
            yield Browser(chromium)
        finally:
            chromium.close()
