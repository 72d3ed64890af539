"""Where one easyconfig's profile is."""

from dataclasses import replace

from tasks.jobs.measure import profile_files
from tools.builder import staging
from tools.config.model import Config
from tools.model import Build, Job
from tools.profile.sources import ProfileFiles
from tools.store.tables import Tables


def profile_of_easyconfig(
    config: Config, store: Tables, build: Build, easyconfig: str
) -> tuple[Job, ProfileFiles]:
    """With the job that has worked on it."""
    own = [each.job_id for each in store.installations.named(build.id, [easyconfig]) if each.job_id]
    job = store.jobs.get(own[0]) if own else store.jobs.first_of(build.id)
    files = profile_files(config, job)
    if job.work.is_parallel:
        return job, replace(
            files, samples=staging.logs_of(job, easyconfig) / "profile.txt", hdf5=None
        )
    is_alone = job.work.is_surveyed and len(job.work.named) == 1
    return job, files if is_alone else replace(files, easyconfig=easyconfig)
