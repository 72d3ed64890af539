from tools.easybuild.logs.causes import causes
from tools.easybuild.logs.locate import Places


def failure_excerpts(log, directory, kept_logs=None, was_killed=False):
    """The job's id is 1."""
    found = causes(
        log, Places(directory, kept_logs, "1", is_unconfined=True), was_killed=was_killed
    )
    return [excerpt for cause in found for excerpt in cause.excerpts]
