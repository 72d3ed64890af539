"""The sections of app.cfg that steer the bot. The comment templates are in `messages`."""

from enum import IntEnum
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from tools.common.units import GIB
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


class GitHub(Section):
    app_id: Annotated[str, shaped(r"[\w.]+", "the number on the App's settings page")] = ""
    """The GitHub App's id."""
    private_key: HostPath | None = None
    """The App's private key, a PEM file."""
    installation_id: int | None = None
    """The App's installation. By default it is looked up for each repository."""
    app_name: str = "eessi-bot"
    """This instance's name in comments, in the `instance:` filter and in signatures."""
    api_url: Url = "https://api.github.com"
    """The API's address; for Enterprise Server `https://HOST/api/v3`."""
    api_timeout: Seconds = 15
    """Seconds to wait for one API request."""
    limit_writes: bool = True
    """Keep within github.com's limits on writes. Turn it off for a server that has none."""


class Gitea(Section):
    url: Url = ""
    """The address of the Gitea or Forgejo server, such as `https://git.example.org`."""
    token_file: HostPath | None = None
    """A file with the access token of the bot's account. By default `GITEA_TOKEN` holds it."""
    app_name: str = ""
    """This instance's name. By default that of `[github] app_name`."""
    other_bots: Words = ()
    """The logins of other instances, whose job comments `bot: status` lists."""
    api_timeout: Seconds = 15
    """Seconds to wait for one API request."""


class Git(Section):
    hosting_platform: Annotated[Literal["github", "gitea"], AnyCase] = "github"
    """`github`, or `gitea` for Gitea and Forgejo. Only its own section has required keys."""


class BotControl(Section):
    command_permission: Words = ()
    """Logins that may send commands. Empty means nobody."""
    chatlevel: Annotated[ChatLevel, from_text(ChatLevel.named)] = ChatLevel.BASIC
    """How much the bot writes: `incognito`, `minimal`, `basic` or `chatty`."""
    command_response_fmt: Annotated[
        str, placeholders("app_name", "comment_response", "comment_result")
    ] = "`{app_name}` received:\n{comment_response}\n\n{comment_result}"
    """At `chatty`, the frame around the commands seen and their outcomes."""
    max_jobs_per_comment: Annotated[int, Field(ge=1)] = 50
    """A command that would take its comment past this many jobs is refused."""
    max_jobs_per_pr: Annotated[int, Field(ge=1)] = 200
    """A command that would give a pull request more unfinished jobs than this is refused."""


class AllowedVariable(Section):
    key: Regex
    value: Regex


class AllowedOption(Section):
    value: Regex


class BuildEnv(Section):
    jobs_base_dir: HostPath
    """Where job directories are made. The compute nodes must see it under the same path."""
    state_dir: HostPath | None = None
    """Where the store and the git mirrors are kept. By default `.state` in `jobs_base_dir`."""
    build_permission: Words | None = None
    """Logins that may build and cancel. By default those of `command_permission`."""
    no_build_permission_comment: Annotated[str, placeholders("build_labeler")] = (
        "`{build_labeler}` may not start or stop builds here. Ask a maintainer to send the command."
    )
    """The reply to someone without `build_permission`."""
    default_targets: Words | None = None
    """Node types that a bare `bot: build` builds on. By default the only one, if there is one."""
    build_job_script: str = ""
    """The batch script: a path, or `path@git-url`. By default the bot's `bot-build.slurm`."""
    submit_command: Command = ("sbatch",)
    """Submits a job."""
    cancel_command: Command = ("scancel",)
    """Cancels a job."""
    slurm_params: SlurmParams = ""
    """sbatch options for every job."""
    job_name: Annotated[str, Field(min_length=3)] = ""
    """The jobs' name in Slurm. By default the batch script's own, else `eessi-bot`."""
    job_handover_protocol: Annotated[Literal["hold_release", "delayed_begin"], AnyCase] = (
        "hold_release"
    )
    """`hold_release`, or `delayed_begin` where the account may not release jobs."""
    job_delay_begin_factor: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2
    """With `delayed_begin`, a job starts no sooner than this many poll intervals."""
    allow_update_submit_opts: bool = False
    """Let `det_submit_opts.py` adjust the Slurm options. Use with care: see the hook's page."""
    submit_opts_source: Annotated[Literal["pr", "base"], AnyCase] = "pr"
    """Take the hook from the `pr`, or from its `base` branch so that a PR can't change it."""
    submit_opts_timeout: Seconds = 30
    """Seconds that the hook may take."""
    submit_opts_sandbox: Annotated[Literal["auto", "required", "off"], AnyCase] = "auto"
    """Run the hook under bubblewrap: where it works (`auto`), `required`, or `off`."""
    easystacks: Words = ()
    """Globs that name the easystack files. By default they are known by content and place."""
    allowed_exportvars: Annotated[tuple[str, ...], Json] = ()
    """JSON list of the exact `NAME=value` settings that `exportvariable:` may make."""
    allowed_job_env_vars: Annotated[tuple[AllowedVariable, ...] | None, Json] = None
    """JSON list of `{"key": regex, "value": regex}`. If set, it replaces `allowed_exportvars`."""
    allowed_submit_args: Annotated[tuple[AllowedOption, ...], Json] = ()
    """JSON list of `{"value": regex}`: the options that `submit_args:` may add."""
    clone_git_repo_via: Annotated[Literal["https", "ssh"], AnyCase] = "https"
    """Fetch over `https` or `ssh`."""
    clone_depth: Annotated[int, Field(ge=0)] = 1
    """Commits of history in a job directory; 0 for all."""
    cancel_on_push: bool = False
    """Cancel a pull request's unfinished builds of other commits when it gets a new one."""
    min_free_space: Size = GIB
    """Builds are refused while `jobs_base_dir` has less free space than this, such as `20G`."""
    shared_fs_path: JobPath = ""
    """Passed on in job.cfg: a directory that jobs share."""
    build_logs_dir: JobPath = ""
    """Passed on in job.cfg: where the logs of failed builds go."""
    container_cachedir: JobPath = ""
    """The cache of images, by default `.containers` in `jobs_base_dir`. If set, also in job.cfg."""
    local_tmp: JobPath = ""
    """Passed on in job.cfg: scratch space on the node. Its variables expand inside the job."""
    site_config_script: JobPath = ""
    """Passed on in job.cfg: a script that the batch script sources."""
    load_modules: str = ""
    """Passed on in job.cfg: modules to load, separated by commas."""
    http_proxy: str = ""
    """Passed on in job.cfg."""
    https_proxy: str = ""
    """Passed on in job.cfg."""
    cvmfs_customizations: str = ""
    """Accepted, and has no effect."""


class Signing(Section):
    script: str
    """The signing script."""
    key: HostPath
    """The private SSH key."""
    container_runtime: Command = ()
    """Apptainer or Singularity, to run scripts in the repository's container."""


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
    """Which artefacts a labelling uploads: `all`, `latest`, `once` or `none`."""
    artefact_upload_script: Command = ()
    """A site's own upload script. By default, or if it names the stock one, the bot uploads."""
    endpoint_url: Url | None = None
    """The S3 server. By default AWS."""
    bucket_name: PerRepository = ""
    """The bucket, or a JSON map from repository id to bucket. By default `eessi-staging`."""
    artefact_prefix: PerRepository = ""
    """Where in the bucket artefacts go; one value or a JSON map by repository id."""
    metadata_prefix: PerRepository = ""
    """Where in the bucket metadata files go; one value or a JSON map by repository id."""
    signing: Annotated[dict[str, Signing], Json] = Field(default_factory=dict)
    """JSON map from repository id to `script`, `key` and optionally `container_runtime`."""


# These become directory names, and values in job.cfg.
PATH_OF_NAMES = r"^\w[\w.+-]*(/\w[\w.+-]*)*$"
RepoId = Annotated[str, shaped(r"\w[\w.+-]*", "an id of letters, digits and `_.+-`")]


class NodeType(Section):
    cpu_subdir: Annotated[str, shaped(PATH_OF_NAMES, "like `x86_64/amd/zen4`")]
    """The nodes' CPU, such as `x86_64/amd/zen4`."""
    os: str = "linux"
    """Passed on in job.cfg as `os_type`."""
    slurm_params: SlurmParams = ""
    """sbatch options that select these nodes and size the job."""
    repo_targets: tuple[RepoId, ...] = ()
    """The ids in repos.cfg that it builds for. Unread without `repos_cfg_dir`."""
    accel: str | None = None
    """The nodes' GPU, such as `nvidia/cc90`. With it, a `for:` must name an accelerator."""
    container: Annotated[str, from_text(parse_image)] = ""
    """An image to run the batch script in: a SIF file, a directory or a URI like `docker://...`."""
    container_binds: tuple[Annotated[str, from_text(parse_bind)], ...] = ()
    """Further paths that `container` sees, each `SOURCE[:DESTINATION[:ro]]`."""
    pack: bool = False
    """Put the builds that one comment starts on these nodes into one allocation."""

    @model_validator(mode="after")
    def _binds_have_a_container(self) -> Self:
        if self.container_binds and not self.container:
            raise ValueError("has `container_binds` but no `container`; set both or neither")
        return self


class ArchitectureTargets(Section):
    node_type_map: Annotated[dict[str, NodeType], Json] = Field(default_factory=dict)
    """JSON map from a name to `cpu_subdir`, `slurm_params`, `repo_targets`, `os` and `accel`."""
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
    """Holds `repos.cfg` and its bundles. Without it there is one repository id, `default`."""
    repo_target_map: Annotated[dict[str, tuple[RepoId, ...]], Json] = Field(default_factory=dict)
    """The 0.8 format: a JSON map from `os/cpu_subdir` to repository ids."""


class EventHandler(Section):
    source: Annotated[Literal["webhook", "poll"], AnyCase] = "webhook"
    """Learn of events by `webhook`, with a poll now and then, or only by `poll`."""
    repositories: Annotated[
        tuple[Annotated[str, shaped(r"\w[\w.-]*/[\w.-]+", "like `owner/name`")], ...],
        from_text(lambda text: text.replace(",", " ").split()),
    ] = ()
    """The repositories to poll, each as `owner/name`. By default all that the bot can access."""
    poll_interval: Seconds = 15
    """Seconds between polls with `source = poll`."""
    max_command_age: Seconds = 86400
    """A build command or deploy label that is found later than this many seconds gets a reply."""
    log_path: HostPath | None = None
    """A log file, beside standard error. `serve` uses this one."""


class JobManager(Section):
    log_path: HostPath | None = None
    """A log file for `job-manager`, beside standard error."""
    job_ids_dir: HostPath | None = None
    """Gets a link to each job under `submitted/`, later `finished/`. By default none is made."""
    poll_command: Command = ("squeue",)
    """Lists jobs. `sacct` and `sh5util` are looked for beside it, then on the `PATH`."""
    poll_interval: Annotated[int, InSeconds] = 60
    """Seconds between polls. A job's start and end are noticed sooner than that."""
    scontrol_command: Command = ("scontrol",)
    """Releases a job. It may hold `%%(jobid)s`, `%%(cluster)s` and `%%(partition)s`."""
    job_user: Annotated[str, shaped(r"\w[\w.@-]*", "an account's name")] = ""
    """Whose jobs to follow, if `submit_command` submits as another account than the bot's."""

    @field_validator("poll_interval")
    @classmethod
    def _default_unless_positive(cls, seconds: int) -> int:
        return seconds if seconds > 0 else 60


class Profiling(Section):
    mode: Annotated[Literal["auto", "slurm", "sampler", "off"], AnyCase] = "auto"
    """`slurm` (its HDF5 plugin), the bot's own `sampler`, `off`, or `auto`: what is on offer."""
    interval: Seconds = 1
    """Seconds between samples."""
    merge: Annotated[Literal["host", "job"], AnyCase] = "host"
    """Merge Slurm's profile on the bot's `host`, or in a dependent `job` if it can't reach it."""
    plots: Annotated[Literal["mermaid", "image", "off"], AnyCase] = "mermaid"
    """Charts in comments: `mermaid`, `image` (the default on Gitea) or `off`."""
    plots_repository: Annotated[str, shaped(r"[\w.-]+/[\w.-]+", "`owner/name`")] = ""
    """With `image` on GitHub, the `owner/name` that stores pictures. By default the PR's own."""


class Reports(Section):
    log_excerpts: bool = True
    """Show the lines of a failed build's log that matter. Off for logs that must stay private."""


class Dashboard(Section):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """If set, `serve` also shows the dashboard, on this port. Read only at the start."""
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """The address that the dashboard listens on. It has no login."""


class History(Section):
    collect: Annotated[Literal["off", "own", "all"], AnyCase] = "off"
    """Beside builds, keep the bot's user's `own` jobs, or `all` that sacct shows it."""
    collect_interval: Annotated[Seconds, Field(ge=1)] = 900
    """Seconds between the job manager's calls to sacct for them."""
    clusters: Words = ()
    """The clusters to collect from, or `all`. By default the host's own."""


class Sizing(Section):
    mode: Annotated[Literal["off", "suggest", "apply"], AnyCase] = "suggest"
    """`suggest` memory and time from earlier builds, `apply` them and retry with more, or `off`."""
    max_mem: Size | None = None
    """The most that sizing or a retry asks for, such as `256G`. By default the partition's."""
    max_time: Annotated[int | None, from_text(parse_time_limit)] = None
    """The longest time that they ask for, as sbatch takes it. By default the partition's."""
    max_retries: Annotated[int, Field(ge=0, le=10)] = 2
    """With `apply`, how often a job is submitted again after running out or losing its node."""
