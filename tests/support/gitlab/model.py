"""What is on GitLab, and what people do to it, with the verbs of the GitHub stand-in."""

import re
from dataclasses import dataclass

from tests.support.github.git import BareRepository

from . import payloads

PLANNER, REPORTER, DEVELOPER = 15, 20, 30
_TOUCH_INTERVAL_S = 60
# Wider than any release's, which leave out what they take for code.
_QUICK_ACTION = re.compile(r"(?im)^[ \t]*/(merge|close|approve|label|title)\b ?(.*)\n?")


@dataclass
class Pipeline:
    id: int
    project_id: int
    sha: str
    ref: str


@dataclass
class Status:
    id: int
    pipeline: Pipeline
    name: str
    author: str
    created_at: float
    state: str = "created"
    description: str | None = None
    target_url: str | None = None


@dataclass(eq=False)
class Label:
    id: int
    name: str
    updated_at: float = 1


class Project:
    def __init__(self, gitlab, name):
        self.gitlab, self.id, self.name = gitlab, gitlab.next_id(), name
        self.git = BareRepository(gitlab.directory / f"{self.id}.git")
        self.earlier_names, self.merge_requests = [], []
        self.pipelines, self.archived_pipelines, self.statuses, self.uploads = [], [], [], {}
        self.role, self.labels, self.protected = DEVELOPER, [], {"main"}

    @property
    def url(self):
        return f"{self.gitlab.url}/{self.name}"

    def rename(self, name):
        self.earlier_names.append(self.name)
        self.name = name

    def rename_label(self, old, new):
        """No webhook is sent, and earlier events show the new name."""
        label = self.label_named(old)
        label.name, label.updated_at = new, self.gitlab.now()

    def label_named(self, name):
        """The newest, since the group may have one of the same name."""
        if not any(each.name == name for each in self.labels):
            self.labels.append(Label(self.gitlab.next_id(), name))
        return next(each for each in reversed(self.labels) if each.name == name)

    def commit(self, files, branch="main", by="maintainer"):
        """A new branch starts from main."""
        parent = self.tip(branch) or self.tip("main")
        return self.write(branch, [parent] if parent else [], files, by)

    def write(self, branch, parents, files, by):
        # A commit's own date is whatever its author likes.
        return self.git.commit(branch, parents, files, by, 1, f"Change {self.gitlab.next_id()}")

    def tip(self, branch):
        return self.git.resolve(f"refs/heads/{branch}")

    def open_pr(self, files, title="Add software", fork=False):
        with self.gitlab.acting():
            opened = MergeRequest(self, files, title, fork)
            self.merge_requests.append(opened)
            opened.announce("open", opened.author)
        return opened


class MergeRequest:
    def __init__(self, project, files, title, fork):
        self.project, self.gitlab, self.title = project, project.gitlab, title
        self.id, self.number = self.gitlab.next_id(), len(project.merge_requests) + 1
        self.author, self.state, self.base = "contributor", "opened", "main"
        self.source_project_id = self.gitlab.next_id() if fork else project.id
        self.branch = "main" if fork else f"change-{self.number}"
        self.created_at = self.updated_at = self.gitlab.now()
        self.closed_at = self.merged_at = self.merged_by = self.merge_commit = None
        self.head_pipeline = None
        self.set_labels, self.label_events, self.versions, self.notes = [], [], [], []
        self.quick_actions, self._changes = [], {}
        self.head_ref = f"refs/merge-requests/{self.number}/head"
        self._commit(files, project.tip("main"))

    @property
    def url(self):
        return f"{self.project.url}/-/merge_requests/{self.number}"

    @property
    def labels(self):
        return [each.name for each in self.set_labels]

    @property
    def bot_comments(self):
        return [e for e in self.notes if e.author == self.gitlab.bot_login and not e.is_system]

    @property
    def statuses(self):
        """The newest of each name, in GitHub's words."""
        of_head = (each for each in self.project.statuses if each.pipeline.sha == self.head_sha)
        return {each.name: each.state.replace("failed", "failure") for each in of_head}

    def touch(self):
        if self.gitlab.now() - self.updated_at > _TOUCH_INTERVAL_S:
            self.updated_at = self.gitlab.now()

    def comment(self, body, by="maintainer", kind=None, created_at=None):
        with self.gitlab.acting():
            note = Note(self, self.run_quick_actions(body), by, kind, created_at)
            note.announce("create")
        return note

    def review(self, body, by="maintainer"):
        return self.comment(body, by, "DiffNote")

    def run_quick_actions(self, body):
        body = body.replace("\r", "")
        for name, argument in _QUICK_ACTION.findall(body):
            self.quick_actions.append(name)
            self.title = argument if name == "title" else self.title
        return _QUICK_ACTION.sub("", body).rstrip()

    def system_note(self, body, by):
        Note(self, body, by, is_system=True)

    def push(self, files, force=False):
        with self.gitlab.acting():
            before = self.head_sha
            self._commit(files, self.project.tip(self.base) if force else before)
            self._pushed(before)
        return self.head_sha

    def force_push(self, sha):
        """Back to a commit that it has had."""
        with self.gitlab.acting():
            before = self.head_sha
            self._take_head(sha)
            self._pushed(before)

    def retarget(self, base, by="contributor"):
        with self.gitlab.acting():
            self.system_note(f"changed target branch from `{self.base}` to `{base}`", by)
            self.base, self.updated_at = base, self.gitlab.now()
            self._take_head(self.head_sha)
            # As recorded: the webhook does not say what has changed.
            unchecked = {"previous": "can_be_merged", "current": "unchecked"}
            self.announce("update", by, {"merge_status": unchecked})

    def label(self, name, by="maintainer"):
        if name not in self.labels:
            self._change_labels("add", self.project.label_named(name), by)

    def unlabel(self, name, by="maintainer"):
        self._change_labels("remove", self.project.label_named(name), by)

    def close(self, merged=False, by="maintainer", fast_forward=False):
        with self.gitlab.acting():
            self.updated_at = now = self.gitlab.now()
            if merged and fast_forward:
                self.project.git.run("update-ref", f"refs/heads/{self.base}", self.head_sha)
            elif merged:
                parents = [self.project.tip(self.base), self.head_sha]
                self.merge_commit = self.project.write(self.base, parents, self._changes, by)
            if merged:
                self.state, self.merged_at, self.merged_by = "merged", now, by
            else:
                self.state, self.closed_at = "closed", now
            self.announce("merge" if merged else "close", by)

    def forget_head_ref(self):
        """As 14 days after the close."""
        self.project.git.run("update-ref", "-d", self.head_ref)

    def announce(self, action, by, changes=(), **more):
        hook = payloads.merge_request_hook(self, action, by, dict(changes), more)
        self.gitlab.announce("Merge Request Hook", hook)

    def _commit(self, files, parent):
        self._changes |= files
        is_fork = self.source_project_id != self.project.id
        sha = self.project.write("fork" if is_fork else self.branch, [parent], files, self.author)
        if is_fork:
            self.project.git.run("update-ref", "-d", "refs/heads/fork")
        self._take_head(sha)

    def _take_head(self, sha):
        self.project.git.run("update-ref", self.head_ref, sha)
        self.fork_point = self.project.git.text("merge-base", f"refs/heads/{self.base}", sha)
        self.versions.append((self.gitlab.next_id(), sha, self.gitlab.now()))
        self.head_sha = sha

    def _pushed(self, before):
        self.system_note("added 1 commit", self.author)
        self.announce("update", self.author, oldrev=before)

    def _change_labels(self, action, label, by):
        with self.gitlab.acting():
            self.label_events.append((self.gitlab.next_id(), action, label, by, self.gitlab.now()))
            previous = self.labels
            (self.set_labels.append if action == "add" else self.set_labels.remove)(label)
            change = {"previous": previous, "current": self.labels}
            change = {side: list(map(payloads.label, names)) for side, names in change.items()}
            self.announce("update", by, {"labels": change})
            self.touch()


class Note:
    def __init__(self, merge_request, body, author, kind=None, created_at=None, is_system=False):
        self.merge_request, self.gitlab = merge_request, merge_request.gitlab
        self.id, self.body, self.author, self.kind = self.gitlab.next_id(), body, author, kind
        self.created_at = self.updated_at = created_at or self.gitlab.now()
        self.is_system, self.is_hidden, self.is_imported = is_system, False, False
        self.editor = self.edited_at = None
        self.reactions = []
        merge_request.notes.append(self)
        merge_request.touch()

    def __repr__(self):
        return f"<note by {self.author}: {self.body!r}>"

    @property
    def attachments(self):
        uploads = self.merge_request.project.uploads
        return [url.rpartition("/")[2] for url in uploads if f"({url})" in self.body]

    def react(self, name):
        self.reactions.append(name)
        self.updated_at = self.gitlab.now()

    def edit(self, body, by):
        with self.gitlab.acting():
            self.body, self.editor = self.merge_request.run_quick_actions(body), by
            self.updated_at = self.edited_at = self.gitlab.now()
            self.merge_request.touch()
            self.announce("update")

    def delete(self):
        self.merge_request.notes.remove(self)

    def announce(self, action):
        self.gitlab.announce("Note Hook", payloads.note_hook(self, action))
