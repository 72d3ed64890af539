"""The whole of app.cfg, and what follows from several keys together."""

from pathlib import Path

from pydantic import Field

from tools.config import messages, sections
from tools.config.easybuild import EasyBuild, NodeEasyBuild
from tools.config.sections import NodeType
from tools.config.values import Section, SlurmParams
from tools.model import Target
from tools.slurm.client import Client

HISTORY_FILE = "history.sqlite"


class Config(Section):
    github: sections.GitHub = Field(default_factory=sections.GitHub)
    gitea: sections.Gitea = Field(default_factory=sections.Gitea)
    gitlab: sections.GitLab = Field(default_factory=sections.GitLab)
    git: sections.Git = Field(default_factory=sections.Git)
    bot_control: sections.BotControl = Field(default_factory=sections.BotControl)
    buildenv: sections.BuildEnv
    architecturetargets: sections.ArchitectureTargets
    repo_targets: sections.RepoTargets = Field(default_factory=sections.RepoTargets)
    profiling: sections.Profiling = Field(default_factory=sections.Profiling)
    reports: sections.Reports = Field(default_factory=sections.Reports)
    easybuild: EasyBuild = Field(default_factory=EasyBuild)
    sizing: sections.Sizing = Field(default_factory=sections.Sizing)
    history: sections.History = Field(default_factory=sections.History)
    dashboard: sections.Dashboard = Field(default_factory=sections.Dashboard)
    # Its keys are the site's own patterns.
    submit_rules: dict[str, SlurmParams] = Field(default_factory=dict)
    deploycfg: sections.DeployCfg = Field(default_factory=sections.DeployCfg)
    event_handler: sections.EventHandler = Field(default_factory=sections.EventHandler)
    job_manager: sections.JobManager = Field(default_factory=sections.JobManager)
    clean_up: messages.CleanUp = Field(default_factory=messages.CleanUp)
    submitted_job_comments: messages.SubmittedJobComments = Field(
        default_factory=messages.SubmittedJobComments
    )
    new_job_comments: messages.NewJobComments = Field(default_factory=messages.NewJobComments)
    running_job_comments: messages.RunningJobComments = Field(
        default_factory=messages.RunningJobComments
    )
    finished_job_comments: messages.FinishedJobComments = Field(
        default_factory=messages.FinishedJobComments
    )
    download_pr_comments: messages.DownloadPrComments = Field(
        default_factory=messages.DownloadPrComments
    )
    # The file that this was read from, if any.
    path: Path | None = None

    @property
    def directory(self) -> Path:
        """What relative paths start from."""
        return self.path.parent if self.path else Path.cwd()

    @property
    def instance_name(self) -> str:
        if "instance_name" in self.bot_control.model_fields_set:
            return self.bot_control.instance_name
        forge = getattr(self, self.git.hosting_platform)
        # Earlier releases took `[github] app_name` on every forge.
        written: str = getattr(forge, forge.name_key) or self.github.app_name
        return written or self.bot_control.instance_name

    @property
    def slurm(self) -> Client:
        build, manager = self.buildenv, self.job_manager
        # sbatch starts in the job directory, where a relative path would be the pull request's.
        program, *arguments = build.submit_command
        sbatch = str(self.directory / program) if "/" in program else program, *arguments
        others = build.cancel_command, manager.poll_command, manager.scontrol_command
        return Client(sbatch, *others, manager.job_user)

    @property
    def is_legacy(self) -> bool:
        """Whether the file has the format of the original bot's 0.8."""
        return bool(self.architecturetargets.arch_target_map)

    @property
    def node_types(self) -> dict[str, NodeType]:
        return self.architecturetargets.node_type_map or {
            key: NodeType(
                os=key.partition("/")[0],
                cpu_subdir=key.partition("/")[2],
                slurm_params=slurm_params,
                repo_targets=self.repo_targets.repo_target_map.get(key, ()),
            )
            for key, slurm_params in self.architecturetargets.arch_target_map.items()
        }

    @property
    def default_targets(self) -> tuple[str, ...]:
        if self.buildenv.default_targets is not None:
            return self.buildenv.default_targets
        names = tuple(self.node_types)
        return names if self.is_legacy or len(names) == 1 else ()

    @property
    def build_permission(self) -> tuple[str, ...]:
        logins = self.buildenv.build_permission
        return self.bot_control.command_permission if logins is None else logins

    @property
    def state_dir(self) -> Path:
        return self.buildenv.state_dir or self.buildenv.jobs_base_dir / ".state"

    @property
    def history_path(self) -> Path:
        return self.state_dir / HISTORY_FILE

    @property
    def staging_dir(self) -> Path:
        return self.buildenv.jobs_base_dir / ".staging"

    @property
    def failed_builds_dir(self) -> Path:
        return self.buildenv.jobs_base_dir / ".failed"

    @property
    def sources_dir(self) -> Path:
        return self.buildenv.jobs_base_dir / ".sources"

    @property
    def replaced_dir(self) -> Path:
        return self.buildenv.jobs_base_dir / ".replaced"

    def easybuild_for(self, target: Target) -> EasyBuild:
        node = self.node_types.get(target.node_type)
        return self.easybuild.for_target(node.easybuild if node else NodeEasyBuild(), vars(target))

    def installpath(self, target: Target) -> Path:
        default = self.buildenv.jobs_base_dir / "stack" / str(target)
        return self.easybuild_for(target).installpath or default

    @property
    def easybuild_settings(self) -> list[EasyBuild | NodeEasyBuild]:
        """The site's, and each node type's own."""
        return [self.easybuild, *(node.easybuild for node in self.node_types.values())]

    @property
    def sets_up_builder(self) -> bool:
        return any(e.model_fields_set & {"command", "installpath"} for e in self.easybuild_settings)

    @property
    def trash_bin_dir(self) -> Path:
        return self.clean_up.trash_bin_dir or self.buildenv.jobs_base_dir / "trash"

    @property
    def begin_delay_s(self) -> int:
        return int(self.buildenv.job_delay_begin_factor * self.job_manager.poll_interval)


def real_accelerator(node: NodeType) -> str:
    """Sites write "None" to keep a node type out of builds that name no accelerator."""
    return "" if node.accel in (None, "None") else str(node.accel)


RULES = "submit_rules"
SECTIONS: dict[str, type[Section]] = {
    name: field.annotation
    for name, field in Config.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
}
FORGES = {
    name: model for name, model in SECTIONS.items() if issubclass(model, sections.ForgeSection)
}
