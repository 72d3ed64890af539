"""A job comment's first lines and first rows, in the site's own words."""

from tools.comments.status_table import date
from tools.config.model import Config
from tools.model import Build, Row


def header(config: Config, build: Build) -> str:
    words = config.submitted_job_comments
    lines = [words.new_job_instance_repo, words.build_on_arch, words.build_for_arch, words.jobdir]
    if words.initial_comment and "new_job_instance_repo" not in words.model_fields_set:
        lines = [words.initial_comment]
    return "\n".join([*lines, words.commit_sha]).format(**_placeholders(config, build))


def hand_over_rows(config: Config, build: Build, now: float) -> list[Row]:
    words, awaits_launch = config.submitted_job_comments, config.new_job_comments.awaits_launch
    if any(option.name == "hold" for option in build.options):
        submitted, status, extra_info = words.awaits_release_hold_release_msg, "released", ""
    else:
        submitted, status = words.awaits_release_delayed_begin_msg, "received"
        extra_info = f" (eligible from {date(now + config.begin_delay_s)})"
    return [
        Row(now, "submitted", submitted.format(**_placeholders(config, build))),
        Row(now, status, awaits_launch.format(extra_info=extra_info)),
    ]


def node_label(cpu_subdir: str) -> str:
    """`amd-zen4`. The CPU family is kept where the rest would not tell it: `aarch64-generic`."""
    parts = cpu_subdir.split("/")
    return "-".join(parts[1:] if len(parts) > 2 else parts)


def _placeholders(config: Config, build: Build) -> dict[str, str]:
    def accelerator(name: str) -> str:
        return name and config.submitted_job_comments.with_accelerator.format(accelerator=name)

    target = build.target
    return {
        "app_name": config.github.app_name,
        "repo_id": target.repo_id,
        "on_arch": node_label(target.node_arch),
        "on_accelerator": accelerator(target.node_accelerator),
        "for_arch": target.arch,
        "for_accelerator": accelerator(target.accelerator),
        "arch_name": target.node_arch.replace("/", "-"),
        "accelerator_spec": accelerator(target.accelerator),
        "symlink": str(build.link),
        "commit_sha": build.source.head_sha if build.source else "",
        "job_id": build.job_name,
        "delay_seconds": str(config.begin_delay_s),
    }
