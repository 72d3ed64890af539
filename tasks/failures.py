"""What happens after a failure: when to try again, and what the pull request is told."""

import logging
import math
import time
from dataclasses import dataclass

from tools.comments.markdown import block, problem
from tools.common.errors import BotError, as_bot_error
from tools.config.model import Config
from tools.git.mirror import CheckoutError

log = logging.getLogger(__name__)

UNEXPECTED = BotError(
    "The bot had an internal error.", "Ask an admin to look in its log, then try again."
)


@dataclass(frozen=True)
class RetryPolicy:
    """The waits grow. It gives up when both `retries` and `for_s` are used up."""

    retries: float
    for_s: float = 0
    first_wait_s: float = 1
    longest_wait_s: float = 60
    growth: float = 2

    def wait_s(self, failed_tries: int) -> float:
        return min(
            self.first_wait_s * math.pow(self.growth, min(failed_tries, 20)), self.longest_wait_s
        )

    def gives_up(self, failed_tries: int, since: float = 0) -> bool:
        return failed_tries >= self.retries and time.time() - since >= self.for_s


# For longer than GitHub's rate limit can last.
EVENT = RetryPolicy(5, for_s=2 * 3600)
BRIEFLY = RetryPolicy(2)
# With the last try that is five minutes. A wrong proxy looks the same, and people should know.
GIT_OUTAGE = RetryPolicy(2, for_s=240)
# For a submit quota, a drained partition or a controller that does not answer.
BUSY_SLURM = RetryPolicy(2, for_s=7 * 86400, first_wait_s=15, longest_wait_s=120)
SUBMISSION = RetryPolicy(20)
REPORT = RetryPolicy(2, for_s=12 * 3600)
FORGE_OUTAGE = RetryPolicy(math.inf)
# A dozen tries in two days, in which an admin may grant a permission.
FORGE_REFUSAL = RetryPolicy(11, first_wait_s=5, longest_wait_s=12 * 3600, growth=3)


def logged(subject: object, error: Exception) -> BotError:
    """The error as people may read it. That of a bug stays in the log, with its traceback."""
    known = as_bot_error(error)
    log.warning("%s: %s", subject, known or error, exc_info=known is None)
    return known or UNEXPECTED


def explain(config: Config, error: BotError) -> str:
    """As Markdown, in the site's own words where app.cfg has some."""
    if not isinstance(error, CheckoutError):
        return problem(error)
    failure = getattr(config.download_pr_comments, f"{error.step}_failure")
    tip = getattr(config.download_pr_comments, f"{error.step}_tip")
    return f"{block(error.detail)}\n\n{failure}\n{tip}"
