"""The sites on the two stand-ins, for the scenarios that also run on a real Gitea."""

import re

from tests.support.site import ForgeSite


class GitHubSite(ForgeSite):
    name, other_bot, token = "github", "other[bot]", "ghs_"

    def __init__(self, directory, github, slurm, files):
        super().__init__(directory, github, slurm)
        github.permissions |= {"contents": "write", "statuses": "write"}
        github.bots.add(self.other_bot)
        self.configure(github={"limit_writes": False}, profiling={"plots": "image"})
        self.repo = github.create_repo("centre/stack", files, private=True)
        self.repo_name = self.repo.full_name

    def init_flags(self):
        key = "--private-key", self.github.private_key_path
        return "--app-id", self.github.app_id, "--api-url", self.github.api_url, *key

    def attachments(self, comment):
        """They are in a commit of their own."""
        found = re.findall(r"/blob/(\w+)/(\S+?)\?raw=true", comment.body)
        return sorted({name for commit, name in found if self.repo.read(commit, name)})


class GitLabSite(ForgeSite):
    name, other_bot = "gitlab", "project_2_bot_0c1d"

    def __init__(self, directory, gitlab, slurm, files):
        self.token = gitlab.new_token()
        super().__init__(directory, gitlab, slurm)
        self.repo = gitlab.create_repo("centre/hpc/stack", files)
        self.repo_name = self.repo.name

    def _forge_settings(self):
        self.env["GITLAB_WEBHOOK_SECRET_TOKEN"] = self.env.pop("GITHUB_APP_SECRET_TOKEN")
        self.env |= {"GITLAB_PROJECT_ACCESS_TOKEN": self.token, "no_proxy": "127.0.0.1"}
        server = {"instance_url": self.github.url, "other_bots": self.other_bot}
        return {"git": {"hosting_platform": "gitlab"}, "gitlab": server}

    def init_flags(self):
        token_file = self.move_to_file("GITLAB_PROJECT_ACCESS_TOKEN")
        return "--gitlab-url", self.github.url, "--token-file", token_file
