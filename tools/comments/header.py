"""A job comment's first lines, in the site's own words."""

from tools.config.model import Config
from tools.model import Build, Job


def header(config: Config, build: Build, job: Job) -> str:
    words = config.submitted_job_comments
    lines = [words.new_job_instance_repo, words.build_on_arch, words.build_for_arch, words.jobdir]
    if words.initial_comment and "new_job_instance_repo" not in words.model_fields_set:
        lines = [words.initial_comment]
    return "\n".join([*lines, words.commit_sha]).format(**placeholders(config, build, job))


def node_label(cpu_subdir: str) -> str:
    """`amd-zen4`. The CPU family is kept where the rest would not tell it: `aarch64-generic`."""
    parts = cpu_subdir.split("/")
    return "-".join(parts[1:] if len(parts) > 2 else parts)


def placeholders(config: Config, build: Build, job: Job) -> dict[str, str]:
    def accelerator(name: str) -> str:
        return name and config.submitted_job_comments.with_accelerator.format(accelerator=name)

    target = build.target
    return {
        "app_name": config.instance_name,
        "repo_id": target.repo_id,
        "on_arch": node_label(target.node_arch),
        "on_accelerator": accelerator(target.node_accelerator),
        "for_arch": target.arch,
        "for_accelerator": accelerator(target.accelerator),
        "arch_name": target.node_arch.replace("/", "-"),
        "accelerator_spec": accelerator(target.accelerator),
        "symlink": str(job.link),
        "commit_sha": build.source.head_sha if build.source else "",
        "job_id": job.name,
        "delay_seconds": str(config.begin_delay_s),
    }
