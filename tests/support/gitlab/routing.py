"""What every endpoint shares: the route table, refusals, parameters and paging."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

ROUTES = []
# Far below GitLab's 100, so that every list has pages.
_LARGEST_PAGE = 5


class Refusal(Exception):
    def __init__(self, status, message, key="message", headers=None):
        self.status, self.body, self.headers = status, {key: message}, headers or {}


def route(method, template, **parameters):
    """Each parameter has its type or its values. GitLab ignores others, but here they fail."""

    def register(handler):
        pattern = re.sub(r":(\w+)", r"(?P<\1>[^/]+)", f"/api{template}")
        paging = {"page": int, "per_page": int} if method == "GET" else {}
        ROUTES.append((method, re.compile(pattern), parameters | paging, handler))
        return handler

    return register


def checked(given, declared):
    assert given.keys() <= declared.keys(), f"no such parameter: {given.keys() - declared.keys()}"
    for name, value in given.items():
        kind = declared[name]
        if isinstance(kind, tuple) and value not in kind:
            raise Refusal(400, f"{name} does not have a valid value", "error")
        if (kind is int and not str(value).isdecimal()) or (kind is str and value is None):
            raise Refusal(400, f"{name} is invalid", "error")
    return given


@dataclass
class Call:
    gitlab: object
    request: object
    token: object
    path: dict
    given: dict
    headers: dict = field(default_factory=dict)

    @property
    def project(self):
        wanted = unquote(self.path["project"])
        for each in self.gitlab.projects:
            if wanted.lower() in (str(each.id), each.name.lower()):
                return each
            if wanted in each.earlier_names and self.request.method != "GET":
                raise Refusal(405, "Non GET methods are not allowed for moved projects")
            if wanted in each.earlier_names:
                path = self.request.environ["RAW_URI"].replace(self.path["project"], str(each.id))
                raise Refusal(301, "Moved", headers={"Location": self.gitlab.url + path})
        raise Refusal(404, "404 Project Not Found")

    @property
    def merge_request(self):
        return _found(e for e in self.project.merge_requests if str(e.number) == self.path["iid"])

    @property
    def note(self):
        return _found(e for e in self.merge_request.notes if str(e.id) == self.path["note"])

    def needs(self, role):
        if self.project.role < role:
            raise Refusal(403, "403 Forbidden")

    def page(self, items):
        size = min(int(self.given.get("per_page", 20)), _LARGEST_PAGE)
        number, last = int(self.given.get("page", 1)), max(1, -(-len(items) // size))
        links = {"first": 1, "last": last} | ({"next": number + 1} if number < last else {})
        url = self.gitlab.url + self.request.environ["RAW_URI"].partition("?")[0]
        self.headers |= {
            "X-Page": number,
            "X-Per-Page": size,
            "X-Next-Page": links.get("next", ""),
            "X-Prev-Page": number - 1 or "",
            "X-Total": len(items),
            "X-Total-Pages": last,
            "Link": ", ".join(
                f'<{url}?{urlencode(self.given | {"page": page})}>; rel="{relation}"'
                for relation, page in links.items()
            ),
        }
        return items[(number - 1) * size : number * size]


def _found(matches):
    for each in matches:
        return each
    raise Refusal(404, "404 Not found")
