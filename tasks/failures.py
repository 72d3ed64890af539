"""An error as Markdown, in the site's own words where app.cfg has some."""

from tools.comments.markdown import block, problem
from tools.common.errors import BotError
from tools.config.model import Config
from tools.git.mirror import CheckoutError

UNEXPECTED = BotError(
    "The bot met an error of its own.", "Ask an admin to look in its log, then try again."
)


def explain(config: Config, error: BotError) -> str:
    if not isinstance(error, CheckoutError):
        return problem(error)
    failure = getattr(config.download_pr_comments, f"{error.step}_failure")
    tip = getattr(config.download_pr_comments, f"{error.step}_tip")
    return f"{block(error.detail)}\n\n{failure}\n{tip}"
