"""What every endpoint shares: the route table, refusals, permissions and paging."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlencode

REPO = "/repos/{owner}/{repo}"
# In place of a permission: the endpoint takes the App's JWT, not an installation token.
JWT = "jwt"
ROUTES = []


class Refusal(Exception):
    """Ends a request with one of GitHub's error replies."""

    def __init__(self, status, message, **more):
        self.status, self.headers = status, {}
        self.body = {
            "message": message,
            "documentation_url": "https://docs.github.com/rest",
            "status": str(status),
            **more,
        }


def not_found():
    return Refusal(404, "Not Found")


def invalid(resource, name, message):
    error = {"resource": resource, "code": "unprocessable", "field": name, "message": message}
    return Refusal(422, "Validation Failed", errors=[error])


@dataclass
class Route:
    method: str
    template: str
    pattern: re.Pattern
    needs: tuple[str, ...]
    handler: Callable


def route(method, template, *needs):
    """Register a handler under the description's own path. Any one of `needs` suffices."""

    def group(match):
        name = match[1]
        digits = name.endswith(("_id", "_number"))
        return f"(?P<{name}>{'[0-9]+' if digits else '.+' if name == 'ref' else '[^/]+'})"

    def register(handler):
        pattern = re.compile(re.sub(r"{(\w+)}", group, template))
        ROUTES.append(Route(method, template, pattern, needs, handler))
        return handler

    return register


def find_route(method, path):
    for candidate in ROUTES:
        if candidate.method == method and (match := candidate.pattern.fullmatch(path)):
            return candidate, match.groupdict()
    return None, {}


@dataclass
class Call:
    """What a handler gets. It returns a JSON value, or a status and a JSON value."""

    github: object
    url: str
    params: dict
    query: dict
    body: dict
    repo: object
    installation: int | None
    reply_headers: dict = field(default_factory=dict)

    def page(self, items):
        size = min(max(int(self.query.get("per_page", 30)), 1), 100)
        number = max(int(self.query.get("page", 1)), 1)
        last = -(-len(items) // size)
        pages = {"prev": number - 1, "first": 1} if number > 1 else {}
        if number < last:
            pages |= {"next": number + 1, "last": last}
        if pages:
            self.reply_headers["Link"] = ", ".join(
                f'<{self.url}?{urlencode({**self.query, "page": page})}>; rel="{relation}"'
                for relation, page in pages.items()
            )
        return items[(number - 1) * size : number * size]
