"""Checks traffic against GitHub's official descriptions of its API and its webhooks."""

import functools
import json
import os
import threading
import warnings

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from openapi_core import Config, OpenAPI
from openapi_core.exceptions import OpenAPIError
from openapi_core.testing import MockRequest, MockResponse

from tests.support.paths import PROJECT

CACHE = PROJECT / ".cache" / "github"
HOST = "https://api.github.com"
# openapi-core does not promise to be thread-safe, and its objects are shared by the process.
_LOCK = threading.Lock()


def is_available():
    if (CACHE / "rest.json").exists() and (CACHE / "webhooks.json").exists():
        return True
    message = "GitHub's API description is missing: run scripts/dev/fetch-github-description"
    if os.environ.get("CI"):
        raise FileNotFoundError(message)
    warnings.warn(f"{message}. Until then, traffic with GitHub goes unchecked.", stacklevel=1)
    return False


class Checker:
    """Adds to `violations` whatever the descriptions forbid."""

    def __init__(self, violations, enabled):
        self.violations = violations
        self.enabled = enabled and is_available()

    def request(self, route, params, request):
        """Return what is wrong with the request, if anything."""
        if not self.enabled:
            return None
        # The description declares no security, and GitHub reads any body as JSON.
        mock = _mock_request(route, params, args=request.args, data=request.get_data())
        problem = _problem(lambda: _api(route.template).validate_request(mock))
        return self._note(f"request {request.method} {request.path}", problem)

    def reply(self, route, request, response):
        if self.enabled:
            # With the port gone, equal replies of different stand-ins are checked once.
            data = response.get_data().replace(request.host_url.encode(), f"{HOST}/".encode())
            problem = _reply_problem(route.method, route.template, response.status_code, data)
            self._note(f"reply {response.status_code} to {request.method} {request.path}", problem)

    def webhook(self, delivery):
        if self.enabled:
            name = f"{delivery.event.replace('_', '-')}-{delivery.action}"
            error = best_match(_webhook_validator(name).iter_errors(delivery.payload))
            self._note(f"webhook {name}", error and _describe(error))

    def _note(self, what, problem):
        if problem:
            self.violations.append(f"{what}: {problem}")
        return problem


def _mock_request(route, params, **more):
    template = route.template
    return MockRequest(HOST, route.method, template, template, view_args=params, **more)


@functools.lru_cache(maxsize=1024)
def _reply_problem(method, template, status, data):
    # Any endpoint can answer 304 or an error, but the description lists only some of them.
    if status >= 300 and str(status) not in _rest()["paths"][template][method.lower()]["responses"]:
        return None
    request = MockRequest(HOST, method, template, template)
    return _problem(lambda: _api(template).validate_response(request, MockResponse(data, status)))


def _problem(validate):
    try:
        with _LOCK:
            validate()
    except OpenAPIError as error:
        cause = error
        while cause.__cause__:
            cause = cause.__cause__
        found = getattr(cause, "schema_errors", None)
        return "; ".join(map(_describe, found[:5])) if found else f"{error}: {cause}"
    return None


def _describe(error):
    message = error.message if len(error.message) < 200 else f"...{error.message[-200:]}"
    return f"{error.json_path}: {message}"


@functools.cache
def _rest():
    description = json.loads((CACHE / "rest.json").read_text())
    schemas = description["components"]["schemas"]
    # Corrections, where the description contradicts what GitHub sends.
    # After a fork is deleted, head.repo is null.
    for name in ("pull-request", "pull-request-simple"):
        head = schemas[name]["properties"]["head"]["properties"]
        head["repo"] = {**schemas["repository"], "nullable": True}
    # An account is a user or an enterprise, not both.
    account = schemas["installation"]["properties"]["account"]
    account["anyOf"] = account.pop("allOf")
    # A label that nobody archived: `nullable` beside an `allOf` has no effect in OpenAPI 3.0.
    for name in ("pull-request", "pull-request-simple", "issue", "nullable-issue"):
        label = schemas[name]["properties"]["labels"]["items"]
        label = label["oneOf"][-1] if "oneOf" in label else label
        label["properties"]["archived_by"] = schemas["nullable-simple-user"]
    return description


@functools.cache
def _api(template):
    """The description of a single path, which saves openapi-core a slow search for it."""
    description = {**_rest(), "paths": {template: _rest()["paths"][template]}}
    return OpenAPI.from_dict(description, config=Config(spec_validator_cls=None))


@functools.cache
def _webhooks():
    description = json.loads((CACHE / "webhooks.json").read_text())
    schemas = description["components"]["schemas"]
    head = schemas["pull-request"]["properties"]["head"]["properties"]
    head["repo"] = {"anyOf": [{"type": "null"}, head["repo"]]}  # a deleted fork, as above
    return description


@functools.cache
def _webhook_validator(name):
    description = _webhooks()
    content = description["webhooks"][name]["post"]["requestBody"]["content"]
    schema = content["application/json"]["schema"]
    return Draft202012Validator({**schema, "components": description["components"]})
