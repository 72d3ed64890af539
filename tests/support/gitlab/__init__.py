"""A stand-in for GitLab: real HTTP, real git, and the habits of GitLab that can mislead a bot."""

from .model import DEVELOPER, PLANNER, REPORTER
from .server import BOT, GitLab

__all__ = ["BOT", "DEVELOPER", "PLANNER", "REPORTER", "GitLab"]
