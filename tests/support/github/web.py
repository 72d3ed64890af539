"""The HTTP side: takes each request through checking, authentication and its handler."""

import hashlib
import json
import re
import threading
import time
import traceback
from dataclasses import dataclass

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from . import api_app, api_git, api_issues  # noqa: F401 (they register their routes)
from .payloads import timestamp
from .routing import Call, Refusal, find_route, not_found

GIT_PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?(/info/refs|/git-(?:upload|receive)-pack)")


@dataclass(frozen=True)
class Served:
    method: str
    path: str
    status: int
    time: float  # of arrival, by time.monotonic()
    query: dict
    version: str | None = None


@dataclass
class Failure:
    method: str
    path_regex: str
    status: int
    times: int
    after_effect: bool
    headers: dict
    errors: list

    def response(self):
        if self.errors:
            return _json(422, Refusal(422, "Validation Failed", errors=self.errors).body)
        limited = self.status == 429 or (self.status == 403 and self.headers)
        message = "You have exceeded a secondary rate limit." if limited else "Server Error"
        return _json(self.status, Refusal(self.status, message).body, self.headers)


class WebServer:
    def __init__(self, github):
        self.github = github
        self.failures = []

        class Handler(WSGIRequestHandler):
            disable_nagle_algorithm = True

            def log(self, *args):
                pass

            def date_time_string(self, timestamp=None):
                return super().date_time_string(github.now())

        application = Request.application(self._answer)
        self._server = make_server(
            "127.0.0.1",
            0,
            application,
            threaded=True,
            request_handler=Handler,
            ssl_context=github.tls,
        )
        self.url = f"{'https' if github.tls else 'http'}://127.0.0.1:{self._server.port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True)
        self._thread.start()

    def close(self):
        self._server.shutdown()
        self._thread.join()

    def _answer(self, request):
        github, arrived = self.github, time.monotonic()
        request.get_data()
        git = GIT_PATH.fullmatch(request.path)
        try:
            response = self._git(request, *git.groups()) if git else self._api(request)
        except Exception:
            # A client might shrug off a 500, and so hide a fault in the stand-in.
            github.violations.append(f"{request.method} {request.path}: {traceback.format_exc()}")
            response = _json(500, {"message": "The stand-in failed"})
        query, version = request.args.to_dict(), request.headers.get("X-GitHub-Api-Version")
        served = Served(request.method, request.path, response.status_code, arrived, query, version)
        (github.git_requests if git else github.requests).append(served)
        github.before_answer(served)
        return response

    def _git(self, request, full_name, path):
        try:
            repo = self.github.earlier_names.get(full_name) or self._repo(full_name)
            self.github.authority.check_git(request, repo)
        except Refusal as refusal:
            challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'}
            return Response(refusal.body["message"], refusal.status, challenge)
        return repo.git.serve(request, path)

    def _api(self, request):
        time.sleep(self.github.latency_s)
        self.github.before_effect(request.method, request.path)
        if moved := self._redirect(request):
            return moved
        if request.path == "/graphql":
            return self._graphql(request)
        route, params = find_route(request.method, self._by_name(request.path))
        if not route:
            self.github.violations.append(f"no such endpoint: {request.method} {request.path}")
            return _json(404, not_found().body)
        if problem := self.github.checker.request(route, params, request):
            return _json(422, Refusal(422, f"Invalid request. {problem}").body)
        failure = self._take_failure(request)
        if failure and not failure.after_effect:
            return failure.response()
        try:
            response = self._handle(route, params, request)
        except Refusal as refusal:
            response = _json(refusal.status, refusal.body, refusal.headers)
        if request.method == "GET" and response.status_code == 200:
            response = _conditional(request, response)
        self.github.checker.reply(route, request, response)
        return failure.response() if failure else response

    def _redirect(self, request):
        found = re.match("/repos/([^/]+/[^/]+)", request.path)
        repo = found and self.github.earlier_names.get(found[1])
        if not repo or found[1].lower() in self.github.repos:
            return None
        url = request.url.replace(found[0], f"/repositories/{repo.id}", 1)
        status = 301 if request.method == "GET" else 307
        return _json(status, {"message": "Moved Permanently", "url": url}, {"Location": url})

    def _by_name(self, path):
        names = {str(repo.id): repo.full_name for repo in list(self.github.repos.values())}
        return re.sub(r"^/repositories/(\d+)", lambda found: f"/repos/{names[found[1]]}", path)

    def _graphql(self, request):
        """The one query that the bot makes. The REST description does not cover it."""
        if failure := self._take_failure(request):
            return failure.response()
        try:
            self.github.authority.check_api(request, ["issues"], None)
        except Refusal as refusal:
            return _json(refusal.status, refusal.body, refusal.headers)
        if self.github.graphql_error:
            return _json(200, {"errors": [{"type": self.github.graphql_error}]})
        asked = json.loads(request.get_data())
        assert "... on IssueComment { lastEditedAt }" in asked["query"]
        for repo in list(self.github.repos.values()):
            for comment in api_issues.all_comments(repo):
                if asked["variables"]["id"] == f"N_{comment.id}":
                    edited_at = timestamp(comment.updated_at if comment.edits else None)
                    return _json(200, {"data": {"node": {"lastEditedAt": edited_at}}})
        return _json(200, {"data": {"node": None}, "errors": [{"type": "NOT_FOUND"}]})

    def _handle(self, route, params, request):
        with self.github.acting(wait=False):
            repo = self._repo(f"{params['owner']}/{params['repo']}") if "repo" in params else None
            caller = self.github.authority.check_api(request, route.needs, repo)
            body = json.loads(request.get_data() or "null") or {}
            call = Call(
                self.github, request.base_url, params, request.args.to_dict(), body, repo, caller
            )
            result = route.handler(call)
            status, value = result if isinstance(result, tuple) else (200, result)
            return _json(status, value, call.reply_headers)

    def _repo(self, full_name):
        if repo := self.github.repos.get(full_name.lower()):
            return repo
        raise not_found()

    def _take_failure(self, request):
        with self.github.lock:
            for failure in self.failures:
                due = failure.times > 0 and failure.method == request.method
                if due and re.search(failure.path_regex, request.path):
                    failure.times -= 1
                    return failure
        return None


def _json(status, value, headers=None):
    content_type = "application/json; charset=utf-8"
    return Response(json.dumps(value), status, headers, content_type=content_type)


def _conditional(request, response):
    tag = hashlib.sha256(response.get_data()).hexdigest()
    if request.if_none_match.contains_weak(tag):
        response = Response(status=304)
    response.set_etag(tag, weak=True)
    return response
