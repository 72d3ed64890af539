"""What is on GitHub, and what people do to it. Each action sends the webhook GitHub would.

State changes under `github.lock`; webhooks go out after it is released, because whoever
receives one may call the API before answering.
"""

from dataclasses import dataclass, field

from . import payloads
from .git import BareRepository


@dataclass
class Status:
    state: str
    context: str
    description: str | None
    target_url: str | None
    id: int = field(repr=False)
    created_at: int = field(repr=False)


@dataclass
class Event:
    """An entry in an issue's history."""

    id: int
    kind: str
    actor: str
    created_at: int
    label: str | None


@dataclass
class Push:
    id: int
    branch: str
    sha: str
    at: int


class Repo:
    def __init__(self, github, full_name, private, parent=None):
        self.github = github
        self.id = github.next_id()
        self.private = private
        self.parent = parent
        self.created_at = self.pushed_at = github.now()
        self.git = BareRepository(github.directory / f"{self.id}.git", parent and parent.git)
        self.pushes = []
        self.issues = {}
        self.status_history = {}
        self._take_name(full_name)

    def _take_name(self, full_name):
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.clone_url = f"{self.github.api_url}/{full_name}.git"
        self.github.repos[full_name.lower()] = self

    def rename(self, full_name):
        """With another owner it is a transfer. The App gets no webhook for either."""
        with self.github.acting():
            self.github.earlier_names[self.full_name] = self.github.repos.pop(
                self.full_name.lower()
            )
            self._take_name(full_name)

    @property
    def pulls(self):
        return [issue for issue in list(self.issues.values()) if issue.is_pull]

    def commit(self, files, branch="main", by="maintainer"):
        """Push a commit. A new branch starts from main."""
        with self.github.acting():
            parent = self.git.resolve(f"refs/heads/{branch}") or self.git.resolve("refs/heads/main")
            sha = self.write(branch, [parent] if parent else [], files, by)
            for pr in (self.parent or self).pulls:
                if (pr.head_repo, pr.branch) == (self, branch):
                    pr.follow_branch(files, sha, by)
        return sha

    def write(self, branch, parents, files, by):
        self.pushed_at = self.github.now()
        message = f"Change {self.github.next_id()}"  # so that no two commits share a sha
        sha = self.git.commit(branch, parents, files, by, self.pushed_at, message)
        self.pushes.append(Push(self.github.next_id(), branch, sha, self.pushed_at))
        return sha

    def read(self, ref_or_sha, path):
        return self.git.run("cat-file", "blob", f"{ref_or_sha}:{path}")

    def refs(self):
        """{full ref name: sha}"""
        return self.git.refs()

    def statuses(self, sha):
        """Every status ever set on a commit, oldest first."""
        return list(self.status_history.get(sha, []))

    def open_issue(self, by="contributor"):
        with self.github.acting():
            issue = Issue(self, by)
            self.issues[issue.number] = issue
        return issue

    def open_pr(self, files, by="contributor", branch=None, base="main", fork=False):
        with self.github.acting():
            pr = PullRequest(self, by, files, self._fork(by) if fork else self, branch, base)
            self.issues[pr.number] = pr
            pr.announce("opened", by)
        return pr

    def _fork(self, owner):
        full_name = f"{owner}/{self.name}"
        existing = self.github.repos.get(full_name.lower())
        return existing or Repo(self.github, full_name, self.private, parent=self)


class Issue:
    is_pull = False

    def __init__(self, repo, author):
        self.repo = repo
        self.github = repo.github
        self.id = self.github.next_id()
        self.number = len(repo.issues) + 1
        self.author = author
        self.title = f"Number {self.number}"
        self.state = "open"
        self.created_at = self.updated_at = self.github.now()
        self.closed_at = None
        self.locked = False
        self.labels = []
        self.events = []
        self._comments = []

    @property
    def comments(self):
        return [comment for comment in self._comments if not comment.deleted]

    @property
    def bot_comments(self):
        return [comment for comment in self.comments if comment.author == self.github.bot_login]

    def comment(self, text, by, is_bot=False):
        with self.github.acting():
            if is_bot:
                self.github.bots.add(by)
            comment = Comment(self, text, by)
            self._comments.append(comment)
            self.updated_at = comment.created_at
            comment.updated_at += self.github.comment_lag_s
            comment.announce("created", by)
        return comment


class PullRequest(Issue):
    is_pull = True

    def __init__(self, repo, author, files, head_repo, branch, base):
        super().__init__(repo, author)
        self.head_repo = head_repo
        self.head_owner = head_repo.owner
        self.branch = branch or f"change-{self.number}"
        self.base = base
        self.merged_by = self.merge_commit_sha = None
        self.changes = dict(files)
        self.commits = 1
        self.reviews = []
        self._branch_sha = head_repo.write(self.branch, [self._tip_of_base()], files, author)
        self._take_head()

    def push(self, files, by=None):
        return self.head_repo.commit(files, self.branch, by or self.author)

    def follow_branch(self, files, sha, by):
        self.changes.update(files)
        self.commits += 1
        self._branch_sha = sha
        if self.state == "open":  # a closed pull request catches up when it is reopened
            before = self.head_sha
            self._take_head()
            self.announce("synchronize", by, before=before, after=sha)

    def force_push(self, sha):
        """Back to a commit that it has had."""
        with self.github.acting():
            repo = self.head_repo
            repo.git.run("update-ref", f"refs/heads/{self.branch}", sha)
            repo.pushed_at = self.github.now()
            repo.pushes.append(Push(self.github.next_id(), self.branch, sha, repo.pushed_at))
            self._record("head_ref_force_pushed", self.author)
            self.follow_branch({}, sha, self.author)

    def retarget(self, base):
        with self.github.acting():
            before = {"ref": {"from": self.base}, "sha": {"from": self.base_sha}}
            self.base = base
            self.base_sha = self._tip_of_base()
            self._record("base_ref_changed", self.author)
            self.announce("edited", self.author, changes={"base": before})

    def review(self, text, by):
        with self.github.acting():
            self.reviews.append(Comment(self, text, by))
            self.updated_at = self.github.now()
            fields = {"review": payloads.review(self, self.reviews[-1])}
            fields["review"]["updated_at"] = fields["review"]["submitted_at"]
            fields["pull_request"] = payloads.pull_request_in_list(self)
            hook = payloads.webhook(self.repo, "submitted", by, fields)
            self.github.announce("pull_request_review", hook)

    def label(self, name, by):
        with self.github.acting():
            if name not in self.labels:
                self.labels.append(name)
                self._record("labeled", by, name)
                self.announce("labeled", by, label=payloads.label(self.repo, name))

    def unlabel(self, name, by):
        with self.github.acting():
            self.labels.remove(name)
            self._record("unlabeled", by, name)
            self.announce("unlabeled", by, label=payloads.label(self.repo, name))

    @property
    def statuses(self):
        return {each.context: each.state for each in self.repo.statuses(self.head_sha)}

    def close(self, merged=False, by="maintainer"):
        """Merging makes a real merge commit, in which the pull request's files win."""
        with self.github.acting():
            if merged:
                parents = [self._tip_of_base(), self.head_sha]
                self.merge_commit_sha = self.repo.write(self.base, parents, self.changes, by)
                self.merged_by = by
                self._record("merged", by)
            self._record("closed", by)
            self.state, self.closed_at = "closed", self.updated_at
            self.announce("closed", by)

    def reopen(self, by="maintainer"):
        with self.github.acting():
            self.state, self.closed_at = "open", None
            if self.head_repo:
                self._take_head()
            self._record("reopened", by)
            self.announce("reopened", by)

    def delete_fork(self):
        """`head.repo` becomes null, while refs/pull/N/head stays."""
        with self.github.acting():
            fork = self.head_repo
            assert fork and fork.parent, "this pull request has no fork"
            del self.github.repos[fork.full_name.lower()]
            for pr in self.repo.pulls:
                if pr.head_repo is fork:
                    pr.head_repo = None

    def announce(self, action, by, **more):
        fields = {"number": self.number, "pull_request": payloads.pull_request(self), **more}
        self.github.announce("pull_request", payloads.webhook(self.repo, action, by, fields))

    def _tip_of_base(self):
        sha = self.repo.git.resolve(f"refs/heads/{self.base}")
        assert sha, f"{self.repo.full_name} has no branch {self.base}"
        return sha

    def _take_head(self):
        # As on GitHub, base.sha is the base at the last push, not its present tip.
        self.head_sha, self.base_sha = self._branch_sha, self._tip_of_base()
        self.updated_at = self.github.now()
        ref = f"refs/pull/{self.number}/head"
        if self.head_repo is self.repo:
            self.repo.git.run("update-ref", ref, self.head_sha)
        else:
            self.repo.git.run("fetch", self.head_repo.git.path, f"+{self.head_sha}:{ref}")

    def _record(self, kind, by, label=None):
        self.updated_at = self.github.now()
        self.events.append(Event(self.github.next_id(), kind, by, self.updated_at, label))


class Comment:
    def __init__(self, issue, body, author):
        self.issue = issue
        self.github = issue.github
        self.id = self.github.next_id()
        self.body = body
        self.author = author
        self.created_at = self.updated_at = self.github.now()
        self.edits = 0
        self.deleted = False
        self.reaction_payloads = {}

    def __repr__(self):
        return f"<comment by {self.author}: {self.body!r}>"

    @property
    def reactions(self):
        return list(self.reaction_payloads)

    def edit(self, text, by):
        with self.github.acting():
            before, self.body = self.body, text
            self.edits += 1
            self.updated_at = self.issue.updated_at = self.github.now()
            self.announce("edited", by, changes={"body": {"from": before}})

    def delete(self, by=None):
        with self.github.acting():
            self.deleted = True
            self.announce("deleted", by or self.author)

    def announce(self, action, by, **more):
        fields = {"issue": payloads.issue(self.issue), "comment": payloads.comment(self), **more}
        self.github.announce("issue_comment", payloads.webhook(self.issue.repo, action, by, fields))
