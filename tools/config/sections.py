"""The sections of app.cfg that steer the bot. The comment templates are in `messages`."""

import re
from enum import IntEnum
from typing import Annotated, ClassVar, Final, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from tools.common.units import GIB
from tools.config.easybuild import NodeEasyBuild
from tools.config.values import (
    AnyCase,
    Command,
    HostPath,
    InSeconds,
    JobPath,
    Json,
    Regex,
    Seconds,
    Section,
    Size,
    SlurmParams,
    Url,
    Words,
    from_text,
    parse_json,
    placeholders,
    shaped,
    unquote,
)
from tools.container import parse_bind, parse_image
from tools.model import REPOSITORY_NAME
from tools.slurm.values import parse_time_limit


class ChatLevel(IntEnum):
    INCOGNITO = 0
    MINIMAL = 1
    BASIC = 2
    CHATTY = 3

    @classmethod
    def named(cls, name: str) -> "ChatLevel":
        if name.upper() not in cls.__members__:
            raise ValueError("should be `incognito`, `minimal`, `basic` or `chatty`")
        return cls[name.upper()]


class ForgeSection(Section):
    """Its name in app.cfg is the value of `hosting_platform` that selects it."""

    required_keys: ClassVar[tuple[str, ...]]
    # The key that names the instance in an app.cfg without `[bot_control] instance_name`.
    name_key: ClassVar[str] = "app_name"
    default_plots: ClassVar[str] = "image"


class GitHub(ForgeSection):
    required_keys = "app_id", "private_key"
    default_plots = "mermaid"

    app_id: Annotated[str, shaped(r"[\w.]+", "the number on the App's settings page")] = ""
    """The GitHub App's id."""
    private_key: HostPath | None = None
    """The App's private key, a PEM file."""
    installation_id: int | None = None
    """By default the bot looks it up for each repository."""
    app_name: str = ""
    """Used if `[bot_control] instance_name` is not set."""
    api_url: Url = "https://api.github.com"
    """For Enterprise Server, use `https://HOST/api/v3`."""
    api_timeout: Seconds = 15
    """Seconds for one API request."""
    limit_writes: bool = True
    """Stay within github.com's rate limits for writes."""


class TokenForgeSection(ForgeSection):
    """For a forge on which the bot is an ordinary account."""

    token_file: HostPath | None = None
    """A file with the access token. By default it is in `GITEA_TOKEN` or
    `GITLAB_PROJECT_ACCESS_TOKEN`."""
    other_bots: Words = ()
    """Logins of other instances, for `bot: status`."""
    api_timeout: Seconds = 15
    """Seconds for one API request."""


class Gitea(TokenForgeSection):
    required_keys = ("url",)

    url: Url = ""
    """The Gitea or Forgejo server, such as `https://git.example.org`."""
    app_name: str = ""
    """Used if `[bot_control] instance_name` is not set."""


def _server_url(url: str) -> str:
    server = re.sub(r"(/api/v4)?/*$", "", url)
    if re.search(r"[?#@]|/-/", server):
        raise ValueError("should be only the server's address, like `https://gitlab.example.org`")
    return server


class GitLab(TokenForgeSection):
    required_keys = ("instance_url",)
    name_key = "bot_name"

    instance_url: Annotated[Url, AfterValidator(_server_url)] = ""
    """The server, such as `https://gitlab.example.org`."""
    bot_name: str = ""
    """Used if `[bot_control] instance_name` is not set."""
    commit_statuses: bool = True
    """Set commit statuses, which change the pipeline's result."""


DEFAULT_FORGE: Final = "github"


class Git(Section):
    hosting_platform: Annotated[Literal["github", "gitea", "gitlab"], AnyCase] = DEFAULT_FORGE
    """`github`, `gitlab`, or `gitea` for Gitea and Forgejo. You need only that one's section."""


class BotControl(Section):
    instance_name: str = "eessi-bot"
    """This instance's name in comments, in the `instance:` filter and in signatures."""
    command_permission: Words = ()
    """Logins that may send commands. Empty means nobody."""
    chatlevel: Annotated[ChatLevel, from_text(ChatLevel.named)] = ChatLevel.BASIC
    """`incognito`, `minimal`, `basic` or `chatty`."""
    command_response_fmt: Annotated[
        str, placeholders("app_name", "comment_response", "comment_result")
    ] = "`{app_name}` received:\n{comment_response}\n\n{comment_result}"
    """At `chatty`, the confirmation of a comment."""
    max_jobs_per_comment: Annotated[int, Field(ge=1)] = 50
    """The most unfinished jobs for one comment. More builds are refused."""
    max_jobs_per_pr: Annotated[int, Field(ge=1)] = 200
    """The most unfinished jobs for one pull request."""


class AllowedVariable(Section):
    key: Regex
    value: Regex


class AllowedOption(Section):
    value: Regex


class BuildEnv(Section):
    jobs_base_dir: HostPath
    """For job directories. It needs the same path on the nodes."""
    state_dir: HostPath | None = None
    """For the store and the git mirrors. By default `.state` in `jobs_base_dir`."""
    build_permission: Words | None = None
    """Logins that may build and cancel. The default is `command_permission`."""
    no_build_permission_comment: Annotated[str, placeholders("build_labeler")] = (
        "`{build_labeler}` may not start or stop builds here. Ask a maintainer to send the command."
    )
    """The reply to someone without `build_permission`."""
    default_targets: Words | None = None
    """Node types for `bot: build` without arguments. If there is only one, it is the default."""
    build_job_script: str = ""
    """The batch script: a path, or `path@git-url`. By default the bot's `bot-build.slurm`."""
    submit_command: Command = ("sbatch",)
    """Submits a job."""
    cancel_command: Command = ("scancel",)
    """Cancels a job."""
    slurm_params: SlurmParams = ""
    """sbatch options for every job."""
    job_name: Annotated[str, Field(min_length=3)] = ""
    """By default the batch script's, or else `eessi-bot`."""
    job_handover_protocol: Annotated[Literal["hold_release", "delayed_begin"], AnyCase] = (
        "hold_release"
    )
    """`hold_release`, or `delayed_begin` if the account cannot release held jobs."""
    job_delay_begin_factor: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2
    """The delay of `delayed_begin`, in poll intervals."""
    allow_update_submit_opts: bool = False
    """Let the hook `det_submit_opts.py` change Slurm options. Read the Security page first."""
    submit_opts_source: Annotated[Literal["pr", "base"], AnyCase] = "pr"
    """Take the hook from the `pr`, or from the `base` branch so that a PR cannot change it."""
    submit_opts_timeout: Seconds = 30
    """Seconds for the hook."""
    submit_opts_sandbox: Annotated[Literal["auto", "required", "off"], AnyCase] = "auto"
    """Only `off` runs a repository's hook without bubblewrap. Where bubblewrap fails, `auto` still
    runs a hook that the site has installed, and `required` runs none."""
    job_sandbox: Annotated[Literal["auto", "required", "off"], AnyCase] = "required"
    """Only `off` runs a build without bubblewrap. `auto` means the same as `required`."""
    easystacks: Words = ()
    """Globs for the easystack files. By default they are detected."""
    allowed_exportvars: Annotated[tuple[str, ...], Json] = ()
    """JSON list of the exact `NAME=value` settings that `exportvariable:` accepts."""
    allowed_job_env_vars: Annotated[tuple[AllowedVariable, ...] | None, Json] = None
    """JSON list of `{"key": regex, "value": regex}`. If set, it replaces `allowed_exportvars`."""
    allowed_submit_args: Annotated[tuple[AllowedOption, ...], Json] = ()
    """JSON list of `{"value": regex}`: the options that `submit_args:` may add."""
    clone_git_repo_via: Annotated[Literal["https", "ssh"], AnyCase] = "https"
    """Fetch over `https` or `ssh`."""
    clone_depth: Annotated[int, Field(ge=0)] = 1
    """Commits of history in a job directory. 0 means all."""
    cancel_on_push: bool = False
    """After a push, cancel the pull request's unfinished builds of other commits."""
    min_free_space: Size = GIB
    """Reject builds while `jobs_base_dir` has less free space than this, such as `20G`."""
    shared_fs_path: JobPath = ""
    """A directory that jobs share."""
    build_logs_dir: JobPath = ""
    """For the logs of failed builds, in `jobs/<ID>`."""
    container_cachedir: JobPath = ""
    """The image cache, by default `.containers` in `jobs_base_dir`."""
    local_tmp: JobPath = ""
    """Scratch space on the node. Its variables are expanded in the job."""
    site_config_script: JobPath = ""
    """A script that each build sources first."""
    load_modules: str = ""
    """Modules to load, separated by commas."""
    http_proxy: str = ""
    """Written to job.cfg."""
    https_proxy: str = ""
    """Written to job.cfg."""
    cvmfs_customizations: str = ""
    """Accepted but ignored."""

    @field_validator("job_sandbox")
    @classmethod
    def _always_confined(cls, mode: str) -> str:
        """Only `eessi-bot try` may fall back on no sandbox, and sets `auto` without validation."""
        return "required" if mode == "auto" else mode


class Signing(Section):
    script: str
    """The signing script."""
    key: HostPath
    """The private SSH key."""
    container_runtime: Command = ()
    """Apptainer or Singularity, if scripts should run in the repository's container."""


def _per_repository(text: str) -> object:
    """One value or a JSON map of them, less the quotes that were meant for a shell."""
    if not text.startswith("{"):
        return unquote(text)
    values = parse_json(text)
    for repo_id, value in values.items():
        if not isinstance(value, str):
            raise ValueError(f"the value for `{repo_id}` should be text in double quotes")
    return {repo_id: unquote(value) for repo_id, value in values.items()}


PerRepository = Annotated[str | dict[str, str], from_text(_per_repository)]


class DeployCfg(Section):
    deploy_permission: Words = ()
    """Logins that may deploy with the `bot:deploy` label. By default nobody."""
    no_deploy_permission_comment: Annotated[str, placeholders("deploy_labeler")] = (
        "Nothing was uploaded: `{deploy_labeler}` may not deploy here."
    )
    """The reply to someone without `deploy_permission`."""
    upload_policy: Annotated[Literal["all", "latest", "once", "none"], AnyCase] = "latest"
    """`all`, `latest`, `once` or `none`."""
    require_all_targets: bool = False
    """Deploy only when every target that the pull request concerns is built."""
    require_tests: bool = True
    """A failed test makes the commit status red, and holds the label back."""
    artefact_upload_script: Command = ()
    """Your own upload script, instead of the built-in one."""
    endpoint_url: Url | None = None
    """The S3 server. By default AWS."""
    bucket_name: PerRepository = ""
    """The bucket, or a JSON map from repository id to bucket. By default `eessi-staging`."""
    artefact_prefix: PerRepository = ""
    """For artefacts: one value, or a JSON map by repository id."""
    metadata_prefix: PerRepository = ""
    """The same for metadata files."""
    signing: Annotated[dict[str, Signing], Json] = Field(default_factory=dict)
    """JSON map by repository id."""


# These become directory names, and values in job.cfg.
PATH_OF_NAMES = r"^\w[\w.+-]*(/\w[\w.+-]*)*$"
RepoId = Annotated[str, shaped(r"\w[\w.+-]*", "an id of letters, digits and `_.+-`")]


class NodeType(Section):
    cpu_subdir: Annotated[str, shaped(PATH_OF_NAMES, "like `x86_64/amd/zen4`")]
    """The nodes' CPU, such as `x86_64/amd/zen4`."""
    os: str = "linux"
    """Written to job.cfg as `os_type`."""
    slurm_params: SlurmParams = ""
    """sbatch options that select these nodes and set the job's resources."""
    repo_targets: tuple[RepoId, ...] = ()
    """The ids in repos.cfg that these nodes build for. Ignored without `repos_cfg_dir`."""
    accel: str | None = None
    """The nodes' GPU, such as `nvidia/cc90`. If set, `for:` must name an accelerator."""
    container: Annotated[str, from_text(parse_image)] = ""
    """An image to run the batch script in: a SIF file, a directory or a URI like `docker://...`."""
    container_binds: tuple[Annotated[str, from_text(parse_bind)], ...] = ()
    """More paths to bind into `container`, each as `SOURCE[:DESTINATION[:ro]]`."""
    pack: bool = False
    """Put one comment's builds into one allocation."""
    easybuild: NodeEasyBuild = Field(default_factory=NodeEasyBuild)
    """Their own keys of `[easybuild]`."""

    @model_validator(mode="after")
    def _binds_have_a_container(self) -> Self:
        if self.container_binds and not self.container:
            raise ValueError("has `container_binds` but no `container`; set both or neither")
        return self


class ArchitectureTargets(Section):
    node_type_map: Annotated[dict[str, NodeType], Json] = Field(default_factory=dict)
    """JSON map from name to node type."""
    arch_target_map: Annotated[
        dict[
            Annotated[str, shaped(r"\w+(/\w[\w.+-]*)+", "like `linux/x86_64/generic`")], SlurmParams
        ],
        Json,
    ] = Field(default_factory=dict)
    """The 0.8 format: a JSON map from `os/cpu_subdir` to sbatch options."""

    @model_validator(mode="after")
    def _has_one_map(self) -> Self:
        if self.node_type_map and self.arch_target_map:
            raise ValueError("`node_type_map` replaces `arch_target_map`; keep one of the two")
        if not self.node_type_map and not self.arch_target_map:
            raise ValueError("needs a `node_type_map` with at least one node type")
        return self


class RepoTargets(Section):
    repos_cfg_dir: HostPath | None = None
    """The directory with `repos.cfg` and its bundles. If unset, the only id is `default`."""
    repo_target_map: Annotated[dict[str, tuple[RepoId, ...]], Json] = Field(default_factory=dict)
    """The 0.8 format: a JSON map from `os/cpu_subdir` to repository ids."""


class EventHandler(Section):
    source: Annotated[Literal["webhook", "poll"], AnyCase] = "webhook"
    """How events arrive: `webhook` or `poll`."""
    repositories: Annotated[
        tuple[Annotated[str, shaped(REPOSITORY_NAME, "like `owner/name`")], ...],
        from_text(lambda text: text.replace(",", " ").split()),
    ] = ()
    """The repositories to poll, as `owner/name` or `group/subgroup/name`. By default all that the
    bot can access."""
    poll_interval: Seconds = 15
    """Seconds between polls with `source = poll`."""
    max_command_age: Seconds = 86400
    """If a build command or deploy label is older than this (seconds), ask to repeat it."""
    log_path: HostPath | None = None
    """A log file, in addition to standard error. `serve` also uses this file."""


class JobManager(Section):
    log_path: HostPath | None = None
    """A log file for `job-manager`, in addition to standard error."""
    job_ids_dir: HostPath | None = None
    """If set, each job gets a link here, first in `submitted/` and later in `finished/`."""
    poll_command: Command = ("squeue",)
    """The command that lists jobs. `sacct` and `sh5util` must be next to it or on `PATH`."""
    poll_interval: Annotated[int, InSeconds] = 60
    """Seconds between polls of Slurm. The bot usually notices a job's start and end sooner."""
    scontrol_command: Command = ("scontrol",)
    """The command to release a job. It can use `%%(jobid)s`, `%%(cluster)s`, `%%(partition)s`."""
    job_user: Annotated[str, shaped(r"\w[\w.@-]*", "an account's name")] = ""
    """The account that owns the jobs, if `submit_command` submits as another account."""

    @field_validator("poll_interval")
    @classmethod
    def _default_unless_positive(cls, seconds: int) -> int:
        return seconds if seconds > 0 else 60


class Profiling(Section):
    mode: Annotated[Literal["auto", "slurm", "sampler", "off"], AnyCase] = "auto"
    """`slurm` (its HDF5 plugin), the bot's own `sampler`, `auto` (both, if available) or `off`."""
    interval: Seconds = 1
    """Seconds between samples."""
    merge: Annotated[Literal["host", "job"], AnyCase] = "host"
    """Where Slurm's profile is merged: on the bot's `host`, or in a dependent `job`."""
    plots: Annotated[Literal["mermaid", "image", "off"], AnyCase] = "mermaid"
    """Charts in comments: `mermaid`, `image` (the default on Gitea and GitLab) or `off`."""
    plots_repository: Annotated[str, shaped(r"[\w.-]+/[\w.-]+", "`owner/name`")] = ""
    """With `image` on GitHub, the `owner/name` that stores plots. By default that of the PR."""


def _duration(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|m|min|h|d|)", text.lower())
    if not found:
        raise ValueError("should be a time such as `90s`, `30min` or `1h`")
    return float(found[1]) * {"m": 60, "h": 3600, "d": 86400}.get(found[2][:1], 1)


class Reports(Section):
    log_excerpts: bool = True
    """Show lines of logs on the pull request."""
    summary: Annotated[Literal["auto", "always", "off"], AnyCase] = "auto"
    """One comment that sums up a pull request: `auto` (from two targets on), `always` or `off`."""
    stall_after: Annotated[Seconds, from_text(_duration)] = 3600
    """Tell the pull request if a job has had no output and used no CPU for so long: `90s`, `30min`,
    `1h`. A plain number is seconds."""


class Dashboard(Section):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """If set, `serve` also runs the dashboard and `/metrics` on this port."""
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """Its address."""
    require_token: bool = True
    """Show pages only after the link that `eessi-bot dashboard` prints. Turn off only behind the
    site's own login."""


class History(Section):
    collect: Annotated[Literal["off", "own", "all"], AnyCase] = "off"
    """Also collect other jobs from sacct: those of the bot's `own` account, or `all`."""
    collect_interval: Annotated[Seconds, Field(ge=1)] = 900
    """Seconds between two collections."""
    clusters: Words = ()
    """The clusters to collect from, or `all`. By default the local cluster."""


class Sizing(Section):
    mode: Annotated[Literal["off", "suggest", "apply"], AnyCase] = "suggest"
    """`suggest`, `apply` or `off`."""
    max_mem: Size | None = None
    """The most memory for sizing and retries, such as `256G`. By default the partition's limit."""
    max_time: Annotated[int | None, from_text(parse_time_limit)] = None
    """The most time for sizing and retries, in sbatch format. By default the partition's limit."""
    max_retries: Annotated[int, Field(ge=0, le=10)] = 2
    """With `apply`, how often a job is retried."""
