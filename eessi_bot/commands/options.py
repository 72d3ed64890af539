"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tools.config.model import Config

DEFAULT_CONFIG = Path("app.cfg")
ConfigOption = Annotated[Path, typer.Option("--config", help="The site's configuration.")]
ProfileOption = Annotated[
    bool | None,
    typer.Option("--profile/--no-profile", help="Profile jobs, unless a command says otherwise."),
]


def site_config(path: Path) -> "Config":
    """Its modules take long to import, and not every command needs them."""
    from tools.config.load import load_config

    return load_config(path)
