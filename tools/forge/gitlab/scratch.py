"""`doctor --scratch`: confirm on a real merge request what the bot assumes about GitLab.

Each check uses the bot's own code, so that what passes here also works when it runs.
"""

import gzip
import io
import math
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.model import Config
from tools.forge.base import LOG, PLOT, Comment, ForbiddenError, PolledComment, StatusState
from tools.forge.gitlab.api import GitLabApi
from tools.forge.gitlab.forge import GitLab
from tools.forge.gitlab.polling import GitLabPolling
from tools.forge.rest import seconds
from tools.git.run import git_text, with_authorization
from tools.model import PullRef

_REPORT = "Report this row with your version of GitLab."
# For the status, the label and the branch.
_NAME = "eessi-bot-scratch"


def findings(config: Config, pr: PullRef) -> Iterator[Finding]:
    scratch = _Scratch(config, pr)
    checks = {
        "head": scratch.head,
        "note": scratch.note,
        "quick action": scratch.quick_action,
        "reaction": scratch.reaction,
        "edit": scratch.edit,
        "upload": scratch.upload,
        "statuses": scratch.statuses,
        "label": scratch.label,
        "target branch": scratch.target_branch,
    }
    for name, check in checks.items():
        yield tried(f"scratch {name}", check, _REPORT)
    yield Finding(
        "scratch webhook",
        "skipped",
        "Only a running bot shows that events arrive.",
        "Start it, and comment `bot: help` on that merge request.",
    )


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise BotError(otherwise)


class _Scratch:
    def __init__(self, config: Config, pr: PullRef) -> None:
        self._config, self._pr, self._api = config, pr, GitLabApi(lambda: config.gitlab)
        self._forge, self._polling = GitLab(self._api), GitLabPolling(self._api)
        self._pull = self._forge.pull_request(pr)
        self._title = self._api.in_pull(pr, "GET")["title"]
        if not self._pull.is_open or "scratch" not in self._title.lower():
            raise BotError(
                f"Merge request {pr.number} is not open, or its title lacks the word `scratch`.",
                "The check adds notes, a label and a status, and changes the target branch for a "
                "moment. Open a merge request for that, with this word in its title.",
            )

    def head(self) -> str:
        pull, over_ssh = self._pull, self._config.buildenv.clone_git_repo_via == "ssh"
        url = pull.ssh_url if over_ssh else pull.clone_url
        env = with_authorization(url, self._forge.git_authorization(self._pr.repo))
        listed = git_text("ls-remote", "--", url, pull.head_ref, cwd=Path("/"), env=env)
        _expect(listed.startswith(pull.head_sha), f"`{pull.head_ref}` is not at the head.")
        _expect(pull.head_pushed_at != math.inf, "The newest version is not that of the head.")
        _expect(pull.fork_point, "GitLab does not say where the branch left its target.")
        return "git finds the head, and GitLab says when it was pushed."

    def note(self) -> str:
        # The second comes too soon to move the merge request's `updated_at`.
        for body in "<!-- eessi-bot scratch -->\nA note from `eessi-bot doctor`.", "Another note.":
            note = self._write(body)
            _expect(self._forge.comment(self._pr, note.id).body == body, "Its text has changed.")
            _expect(note in self._forge.comments(self._pr), "It is not in the list of notes.")
            self._polled(note)
        return "Notes keep their hidden marker, and a poll finds two in quick succession."

    def quick_action(self) -> str:
        line = f"/title {self._title} (a quick action ran)"
        note = self._write(f"This must stay text:\n\n{line}")
        self._forge.edit_comment(self._pr, note.id, f"Also after an edit:\n\n{line}")
        _expect(self._api.in_pull(self._pr, "GET")["title"] == self._title, "GitLab has run it.")
        _expect(line in self._forge.comment(self._pr, note.id).body, "GitLab has removed it.")
        return "A line that starts with a slash stays text."

    def reaction(self) -> str:
        note = self._write("A note with a reaction.")
        self._let_a_second_pass()
        for _ in range(2):
            self._forge.react(self._pr, note.id, "eyes")
        self._forge.react(self._pr, note.id, "confused")
        if self._was_edited(note) is not False:
            raise CheckWarning(
                "The bot can't tell a reaction from an edit.",
                f"A poll will ask for a command again if it has a reaction already. {_REPORT}",
            )
        return "A reaction can be repeated, and is not taken for an edit."

    def edit(self) -> str:
        note = self._write("A note before its edit.")
        self._let_a_second_pass()
        self._forge.edit_comment(self._pr, note.id, "A note after its edit.")
        polled, answer = self._polled(note), self._was_edited(note)
        is_seen = polled.updated_at > polled.created_at + 1 if answer is None else answer
        _expect(is_seen, "The bot does not see the edit, so a poll would run an edited command.")
        return "An edit is noticed."

    def upload(self) -> str:
        note = self._write("A note for a picture and a log.")
        files = {PLOT: _picture(), LOG: gzip.compress(b"A log.\n")}
        urls = self._forge.publish_files(self._pr, note.id, "scratch", files, self._pr.repo)
        body = f"![A blue bar]({urls[PLOT]}) and [a log]({urls[LOG]})"
        self._forge.edit_comment(self._pr, note.id, body)
        return f"Files can be uploaded. Look for a blue bar at {note.url}."

    def statuses(self) -> str:
        if not self._config.gitlab.commit_statuses:
            return "They are turned off."
        sha = self._pull.head_sha
        states: tuple[StatusState, ...] = "pending", "pending", "failure", "pending", "success"
        for state in states:
            fields = {"context": _NAME, "description": "From `eessi-bot doctor`.", "url": ""}
            if not self._forge.set_status(self._pr, sha, state=state, **fields):
                raise CheckWarning("The account may not set them.", "Give it the role Developer.")
        path = f"{self._api.path_of(self._pr.repo)}/repository/commits/{sha}/statuses"
        shown = {each["status"] for each in self._api.listing(path, name=_NAME)}
        _expect(shown == {"success"}, f"After a success, the commit has {sorted(shown)}.")
        return "A status can stay pending, fail, start again and pass."

    def label(self) -> str:
        self._change(add_labels=_NAME)
        try:
            set_by = self._polling.last_labelling(self._pr, _NAME)
            if set_by is None or set_by.actor != self._forge.own_login():
                raise BotError("GitLab does not say who set the label.")
            _expect(not set_by.label_changed, "The label seems to have been edited since.")
            pulls = self._polling.pulls_since(self._pr.repo, set_by.at - self._polling.settles_s)
            _expect(any(_NAME in each.labels for each in pulls), "A poll does not find it.")
        finally:
            self._change(remove_labels=_NAME)
        _expect(not self._polling.last_labelling(self._pr, _NAME), "It counts after its removal.")
        return f"GitLab says who set a label, and when. You can delete the label `{_NAME}`."

    def target_branch(self) -> str:
        repo, base, branch = (
            self._pr.repo,
            self._pull.base_branch,
            f"{_NAME}-{secrets.token_hex(4)}",
        )
        before = self._polling.history(self._pull).retargeted_at
        try:
            self._api.in_repo(repo, "POST", "/repository/branches", {"branch": branch, "ref": base})
        except ForbiddenError as error:
            raise CheckWarning("It was not tried: that needs the role Developer.") from error
        try:
            self._change(target_branch=branch)
            pull = self._forge.pull_request(self._pr)
            changed_at = self._polling.history(pull).retargeted_at
        finally:
            self._change(target_branch=base)
            self._api.in_repo(repo, "DELETE", f"/repository/branches/{branch}")
        _expect(changed_at > before, "The bot does not see it, so it would not stop a command.")
        _expect(pull.head_pushed_at == self._pull.head_pushed_at, "It is taken for a push.")
        return "A new target branch is noticed, and is not taken for a push."

    def _write(self, body: str) -> Comment:
        return self._forge.create_comment(self._pr, body)

    def _change(self, **fields: str) -> None:
        try:
            self._api.in_pull(self._pr, "PUT", "", fields)
        except ForbiddenError as error:
            raise CheckWarning("It was not tried: that needs the role Developer.") from error

    def _polled(self, note: Comment) -> PolledComment:
        written = self._api.in_pull(self._pr, "GET", f"/notes/{note.id}")["created_at"]
        for each in self._polling.comments_since(self._pr.repo, seconds(written)):
            if each.id == note.id:
                return each
        raise BotError("A poll does not find a new note.")

    def _was_edited(self, note: Comment) -> bool | None:
        return self._polling.was_edited(self._pr.repo, self._polled(note).node_id)

    def _let_a_second_pass(self) -> None:
        """GraphQL's times have whole seconds."""
        time.sleep(1.1)


def _picture() -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (200, 20), "#0072B2").save(file, "PNG")
    return file.getvalue()
