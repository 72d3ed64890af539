"""A stand-in for GitHub: real HTTP, real git, checked against GitHub's own description."""

from .files import Executable, Submodule, Symlink, files_of
from .model import Comment, Issue, PullRequest, Repo, Status
from .server import GitHub
from .webhooks import Delivery

__all__ = [
    "Comment",
    "Delivery",
    "Executable",
    "GitHub",
    "Issue",
    "PullRequest",
    "Repo",
    "Status",
    "Submodule",
    "Symlink",
    "files_of",
]
