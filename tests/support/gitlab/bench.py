"""The bot's stages in this process, with the GitLab stand-in as their forge."""

from dataclasses import replace

from eessi_bot.web.webhook import create_app
from tasks.intake.events import event_queue
from tasks.intake.poll import Poller
from tests.support.bench import Bench
from tools.forge.connect import open_forge, platform_of
from tools.model import PullRef


class GitLabBench(Bench):
    """Webhooks wait until `deliver` is called, so a test decides when they come, if at all."""

    def __init__(self, directory, gitlab, base):
        super().__init__(directory)
        self.gitlab, self.project = gitlab, gitlab.create_repo("centre/hpc/stack", base)
        self.token_file = directory / "token"
        self.token_file.write_text(gitlab.new_token())
        self.token_file.chmod(0o600)
        self.configure(
            git={"hosting_platform": "gitlab"},
            gitlab={"instance_url": gitlab.url, "token_file": self.token_file},
            bot_control={"command_permission": ["maintainer"]},
            deploycfg={"deploy_permission": ["maintainer"]},
        )
        self.forge, self.polling = open_forge(lambda: self.config, self.store.repositories)
        self.start()
        self.bot = replace(self.bot, polling=self.polling)
        self.door = create_app(
            self.store.inbox, platform_of(self.config).webhooks, list
        ).test_client()
        self._poller = Poller(self.bot, self.polling)
        self.poll_forge()

    def open_pr(self, files=None, **options):
        self.pr = self.project.open_pr(files or {"notes.txt": "A change.\n"}, **options)
        self.ref = PullRef(self.project.name, self.pr.number)
        self.gitlab.advance(1)
        return self.pr

    def deliver(self):
        while self.gitlab.deliveries:
            headers, body = self.gitlab.request_for(self.gitlab.deliveries.pop(0))
            assert self.door.post("/", data=body, headers=headers).status_code == 200
        self.work()

    def poll_forge(self):
        self._poller._due_at = 0
        self._poller.step()
        self.work()

    def work(self):
        kinds = ("commented", "reviewed", "head_arrived"), ("labeled",), ("closed",)
        self.run(*(event_queue(self.bot, each) for each in kinds), self.submitter, self.reporter)
        self.publish()

    @property
    def builds(self):
        return self.store.builds.of(self.ref)

    @property
    def said(self):
        return "\n".join(each.body for each in self.pr.bot_comments)
