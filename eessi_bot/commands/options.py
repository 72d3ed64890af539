"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("app.cfg")
ConfigOption = Annotated[Path, typer.Option("--config", help="The site's configuration.")]
ProfileOption = Annotated[
    bool | None,
    typer.Option("--profile/--no-profile", help="Profile jobs, unless a command says otherwise."),
]
