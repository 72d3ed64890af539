"""The JSON that GitHub shows for each thing, in API replies and in webhooks."""

import time
import zlib

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "eyes", "rocket")
USER_LINKS = "events followers following gists organizations received_events repos starred \
subscriptions"
REPO_LINKS = "archive assignees blobs branches collaborators comments commits compare contents \
contributors deployments downloads events forks git_commits git_refs git_tags hooks issue_comment \
issue_events issues keys labels languages merges milestones notifications pulls releases \
stargazers statuses subscribers subscription tags teams trees"
REPO_COUNTS = "forks forks_count open_issues open_issues_count size stargazers_count watchers \
watchers_count network_count subscribers_count"
REPO_FLAGS = "archived disabled has_discussions has_downloads has_pages has_projects has_wiki"


def timestamp(seconds):
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def repo_url(repo):
    return f"{repo.github.api_url}/repos/{repo.full_name}"


def page_url(repo):
    return f"{repo.github.api_url}/{repo.full_name}"


def _ids(number):
    return {"id": number, "node_id": f"N_{number}"}


def _ids_of(name):
    return _ids(zlib.crc32(name.encode()))


def _times(thing):
    return {"created_at": timestamp(thing.created_at), "updated_at": timestamp(thing.updated_at)}


def _links(url, names):
    """Links that the description requires and nobody follows."""
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def user(github, login):
    name = login.replace("[", "%5B").replace("]", "%5D")
    url = f"{github.api_url}/users/{name}"
    return {
        **_ids_of(login),
        "login": login,
        "type": "Bot" if login in github.bots or login.endswith("[bot]") else "User",
        "site_admin": False,
        "gravatar_id": "",
        "url": url,
        "html_url": f"{github.api_url}/{name}",
        **_links(url, f"avatar {USER_LINKS}"),
    }


def app(github):
    return {
        **_ids(github.app_id),
        "slug": github.app_slug,
        "name": github.app_slug,
        "owner": user(github, "app-owner"),
        "description": None,
        "external_url": "https://example.org",
        "html_url": f"{github.api_url}/apps/{github.app_slug}",
        **_grant(github),
    }


def installation(github, owner):
    account, number = user(github, owner), github.installation_of(owner)
    url = f"{github.api_url}/app/installations/{number}"
    return {
        "id": number,
        "app_id": github.app_id,
        "app_slug": github.app_slug,
        "account": account,
        "target_id": account["id"],
        "target_type": account["type"],
        "repository_selection": "all",
        "access_tokens_url": f"{url}/access_tokens",
        "repositories_url": f"{github.api_url}/installation/repositories",
        "html_url": f"{github.api_url}/settings/installations/{number}",
        **dict.fromkeys(("single_file_name", "suspended_by", "suspended_at")),
        **_grant(github),
    }


def _grant(github):
    return {
        "permissions": dict(github.permissions),
        "events": ["issue_comment", "pull_request"],
        **dict.fromkeys(("created_at", "updated_at"), "2024-01-01T00:00:00Z"),
    }


def repository(repo):
    return {
        **_ids(repo.id),
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": user(repo.github, repo.owner),
        "private": repo.private,
        "visibility": "private" if repo.private else "public",
        "fork": repo.parent is not None,
        "default_branch": "main",
        "url": repo_url(repo),
        "html_url": page_url(repo),
        "svn_url": page_url(repo),
        "clone_url": repo.clone_url,
        "git_url": f"git://github.invalid/{repo.full_name}.git",
        "ssh_url": f"git@github.invalid:{repo.full_name}.git",
        "created_at": timestamp(repo.created_at),
        "updated_at": timestamp(repo.created_at),
        "pushed_at": timestamp(repo.pushed_at),
        "has_issues": True,
        "topics": [],
        **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
        **dict.fromkeys(REPO_COUNTS.split(), 0),
        **dict.fromkeys(REPO_FLAGS.split(), False),
        **_links(repo_url(repo), REPO_LINKS),
    }


def label(repo, name):
    return {
        **_ids_of(name),
        "url": f"{repo_url(repo)}/labels/{_ids_of(name)['id']}",
        "name": name,
        "color": "ededed",
        "default": False,
        "description": "",
        **dict.fromkeys(("archived_at", "archived_by")),
    }


def _issue_url(item):
    return f"{repo_url(item.repo)}/issues/{item.number}"


def _issue_page(item):
    return f"{page_url(item.repo)}/{'pull' if item.is_pull else 'issues'}/{item.number}"


def _reaction_counts(url, contents):
    counts = {content: contents.count(content) for content in REACTIONS}
    return {"url": f"{url}/reactions", "total_count": len(contents), **counts}


def _issue_or_pull(item):
    return {
        **_ids(item.id),
        "number": item.number,
        "title": item.title,
        "state": item.state,
        "user": user(item.github, item.author),
        "author_association": "NONE",
        "labels": [label(item.repo, name) for name in item.labels],
        "comments": len(item.comments),
        "html_url": _issue_page(item),
        "comments_url": f"{_issue_url(item)}/comments",
        "closed_at": timestamp(item.closed_at),
        "locked": item.locked,
        "assignees": [],
        **dict.fromkeys(("body", "assignee", "milestone", "active_lock_reason")),
        **_times(item),
    }


def _pull_urls(pr):
    return {
        "url": f"{repo_url(pr.repo)}/pulls/{pr.number}",
        "html_url": _issue_page(pr),
        "diff_url": f"{_issue_page(pr)}.diff",
        "patch_url": f"{_issue_page(pr)}.patch",
        "merged_at": timestamp(pr.closed_at) if pr.merged_by else None,
    }


def issue(item):
    url = _issue_url(item)
    return {
        **_issue_or_pull(item),
        "url": url,
        "repository_url": repo_url(item.repo),
        "reactions": _reaction_counts(url, []),
        **_links(url, "events labels"),
        **({"pull_request": _pull_urls(item)} if item.is_pull else {}),
    }


def _side(github, owner, repo, ref, sha):
    return {
        "label": f"{owner}:{ref}",
        "ref": ref,
        "sha": sha,
        "user": user(github, owner),
        "repo": repo and repository(repo),
    }


def pull_request(pr):
    urls = _pull_urls(pr)
    relations = "self html issue comments commits statuses review_comment review_comments"
    return {
        **_issue_or_pull(pr),
        **urls,
        "issue_url": _issue_url(pr),
        "statuses_url": f"{repo_url(pr.repo)}/statuses/{pr.head_sha}",
        "head": _side(pr.github, pr.head_owner, pr.head_repo, pr.branch, pr.head_sha),
        "base": _side(pr.github, pr.repo.owner, pr.repo, pr.base, pr.base_sha),
        "merged": pr.merged_by is not None,
        "merged_by": pr.merged_by and user(pr.github, pr.merged_by),
        "merge_commit_sha": pr.merge_commit_sha,
        "mergeable": None,
        "mergeable_state": "unknown",
        "auto_merge": None,
        "draft": False,
        "maintainer_can_modify": False,
        "requested_reviewers": [],
        "requested_teams": [],
        "commits": pr.commits,
        "changed_files": len(pr.changes),
        **dict.fromkeys(("additions", "deletions", "review_comments"), 0),
        **_links(urls["url"], "commits review_comment review_comments"),
        "_links": {name: {"href": urls["url"]} for name in relations.split()},
    }


def pull_request_in_list(pr):
    """Lists leave some fields out, which a client must not come to rely on."""
    absent = "merged merged_by mergeable mergeable_state maintainer_can_modify comments commits \
changed_files additions deletions review_comments"
    return {key: value for key, value in pull_request(pr).items() if key not in absent.split()}


def comment(item):
    github = item.github
    url = f"{repo_url(item.issue.repo)}/issues/comments/{item.id}"
    return {
        **_ids(item.id),
        "url": url,
        "html_url": f"{_issue_page(item.issue)}#issuecomment-{item.id}",
        "issue_url": _issue_url(item.issue),
        "body": item.body,
        "user": user(github, item.author),
        "author_association": "NONE",
        "performed_via_github_app": app(github) if item.author == github.bot_login else None,
        "reactions": _reaction_counts(url, item.reactions),
        **_times(item),
    }


def review(pr, item):
    url = _pull_urls(pr)["url"]
    return {
        **_ids(item.id),
        "user": user(pr.github, item.author),
        "body": item.body,
        "state": "commented",
        "html_url": _issue_page(pr),
        "pull_request_url": url,
        "commit_id": pr.head_sha,
        "author_association": "NONE",
        "submitted_at": timestamp(item.created_at),
        "_links": {name: {"href": url} for name in ("html", "pull_request")},
    }


def activity(repo, item):
    return {
        **_ids(item.id),
        "before": "0" * 40,
        "after": item.sha,
        "ref": f"refs/heads/{item.branch}",
        "timestamp": timestamp(item.at),
        "activity_type": "push",
        "actor": None,
    }


def reaction(github, content):
    return {
        **_ids(github.next_id()),
        "content": content,
        "user": user(github, github.bot_login),
        "created_at": timestamp(github.now()),
    }


def event(repo, item):
    return {
        **_ids(item.id),
        "url": f"{repo_url(repo)}/issues/events/{item.id}",
        "event": item.kind,
        "actor": user(repo.github, item.actor),
        "created_at": timestamp(item.created_at),
        **dict.fromkeys(("commit_id", "commit_url", "performed_via_github_app")),
        **({"label": {"name": item.label, "color": "ededed"}} if item.label else {}),
    }


def status(repo, sha, item):
    return {
        **_ids(item.id),
        "url": f"{repo_url(repo)}/statuses/{sha}",
        "state": item.state,
        "context": item.context,
        "description": item.description,
        "target_url": item.target_url,
        "avatar_url": None,
        "creator": user(repo.github, repo.github.bot_login),
        **dict.fromkeys(("created_at", "updated_at"), timestamp(item.created_at)),
    }


def webhook(repo, action, sender, fields):
    return {
        "action": action,
        **fields,
        "repository": repository(repo),
        "sender": user(repo.github, sender),
        "installation": _ids(repo.github.installation_of(repo.owner)),
    }
