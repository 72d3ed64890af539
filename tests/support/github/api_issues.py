"""Endpoints for pull requests, issues, comments and reactions."""

from datetime import datetime

from . import payloads
from .routing import REPO, Refusal, invalid, not_found, route

EITHER = ("issues", "pull_requests")
ISSUE = f"{REPO}/issues/{{issue_number}}"
COMMENT = f"{REPO}/issues/comments/{{comment_id}}"
MAX_COMMENT = 65_536


@route("GET", f"{REPO}/pulls", "pull_requests")
def list_pulls(call):
    pulls = [
        pr
        for pr in call.repo.pulls
        if call.query.get("state", "open") in (pr.state, "all")
        and call.query.get("base") in (pr.base, None)
        and call.query.get("head") in (f"{pr.head_owner}:{pr.branch}", None)
    ]
    sort = call.query.get("sort", "created")
    direction = call.query.get("direction", "desc" if sort == "created" else "asc")
    return [payloads.pull_request_in_list(pr) for pr in call.page(_sorted(pulls, sort, direction))]


@route("GET", f"{REPO}/pulls/{{pull_number}}", "pull_requests")
def get_pull(call):
    pr = _issue(call, "pull_number")
    if not pr.is_pull:
        raise not_found()
    return payloads.pull_request(pr)


@route("GET", f"{REPO}/pulls/{{pull_number}}/reviews", "pull_requests")
def list_reviews(call):
    pr = _issue(call, "pull_number")
    return [payloads.review(pr, each) for each in call.page(pr.reviews)]


@route("GET", f"{REPO}/pulls/{{pull_number}}/comments", "pull_requests")
def list_review_comments(call):
    return []


@route("GET", ISSUE, *EITHER)
def get_issue(call):
    return payloads.issue(_issue(call))


@route("GET", f"{ISSUE}/events", *EITHER)
def list_events(call):
    return [payloads.event(call.repo, event) for event in call.page(_issue(call).events)]


@route("GET", f"{REPO}/issues/events", *EITHER)
def list_repo_events(call):
    events = [(event, issue) for issue in call.repo.issues.values() for event in issue.events]
    events.sort(key=lambda pair: -pair[0].id)
    return [
        {**payloads.event(call.repo, event), "issue": payloads.issue(issue)}
        for event, issue in call.page(events)
    ]


@route("GET", f"{ISSUE}/comments", *EITHER)
def list_comments(call):
    return _comment_page(call, _issue(call).comments)


@route("GET", f"{REPO}/issues/comments", *EITHER)
def list_repo_comments(call):
    sort = call.query.get("sort")
    direction = call.query.get("direction", "desc") if sort else "asc"  # ignored without sort
    return _comment_page(call, _sorted(all_comments(call.repo), sort, direction))


@route("POST", f"{ISSUE}/comments", *EITHER)
def create_comment(call):
    if _issue(call).locked:
        raise Refusal(403, "Unable to create comment because issue is locked.")
    return 201, payloads.comment(_issue(call).comment(_text(call), by=call.github.bot_login))


@route("GET", COMMENT, *EITHER)
def get_comment(call):
    return payloads.comment(_comment(call))


@route("PATCH", COMMENT, *EITHER)
def edit_comment(call):
    comment = _comment(call)
    comment.edit(_text(call), by=call.github.bot_login)
    return payloads.comment(comment)


@route("GET", f"{COMMENT}/reactions", *EITHER)
def list_reactions(call):
    reactions = _comment(call).reaction_payloads.values()
    return call.page([r for r in reactions if call.query.get("content") in (r["content"], None)])


@route("POST", f"{COMMENT}/reactions", *EITHER)
def create_reaction(call):
    reactions, content = _comment(call).reaction_payloads, call.body["content"]
    if content in reactions:
        return 200, reactions[content]
    reactions[content] = payloads.reaction(call.github, content)
    return 201, reactions[content]


def _issue(call, parameter="issue_number"):
    if issue := call.repo.issues.get(int(call.params[parameter])):
        return issue
    raise not_found()


def all_comments(repo):
    return [comment for issue in repo.issues.values() for comment in issue.comments]


def _comment(call):
    for comment in all_comments(call.repo):
        if comment.id == int(call.params["comment_id"]):
            return comment
    raise not_found()


def _text(call):
    text = call.body["body"]
    if not text.strip():
        raise invalid("IssueComment", "data", "Body cannot be blank")
    if len(text) > MAX_COMMENT:
        message = f"Body is too long (maximum is {MAX_COMMENT} characters)"
        raise invalid("IssueComment", "data", message)
    return text


def _sorted(items, sort, direction):
    def key(item):
        return item.updated_at if sort == "updated" else item.created_at, item.id

    return sorted(items, key=key, reverse=direction == "desc")


def _comment_page(call, comments):
    if "since" in call.query:
        since = datetime.fromisoformat(call.query["since"]).timestamp()
        comments = [comment for comment in comments if comment.updated_at >= since]
    return [payloads.comment(comment) for comment in call.page(comments)]
