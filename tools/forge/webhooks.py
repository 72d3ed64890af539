"""How any forge's webhooks are checked, and turned into events."""

import hmac
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError

from tools.common.environment import ForgeSecret
from tools.common.errors import BotError
from tools.common.finding import CheckWarning
from tools.forge.base import Repository
from tools.forge.events import Event

# The names are in lower case.
Headers = Mapping[str, str]
# The name under which the bot knows a repository.
KeyOf = Callable[[Repository], str]
Id = Annotated[int, Field(gt=0, lt=2**63)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
_Model = TypeVar("_Model", bound=BaseModel)


class Webhooks(ABC):
    secret_variable: ForgeSecret
    event_header: str
    # The first that is there identifies a delivery, also when it is sent again.
    delivery_headers: tuple[str, ...]
    # The answer to a webhook that is authentic, but can't be read.
    status_if_malformed = 400

    @abstractmethod
    def fault_of(self, headers: Headers, body: bytes, secret: str) -> str:
        """Why it may not come from the forge; empty if it does. The secret is not empty."""

    @abstractmethod
    def parse(self, name: str, body: bytes, key_of: KeyOf) -> Event | None:
        """The event, or None for one that is of no interest to the bot."""

    def secret(self) -> str:
        secret = self.secret_variable.take()
        return secret if secret.strip() else ""

    def check_secret(self) -> str:
        """For `doctor`."""
        if not (secret := self.secret()):
            raise BotError(
                f"`{self.secret_variable}` is not set.",
                "Set it to the forge's webhook secret, or use `[event_handler] source = poll`.",
            )
        if secret != secret.strip():
            raise CheckWarning(
                f"`{self.secret_variable}` starts or ends with white space.",
                "Remove that, unless the forge's secret has it too.",
            )
        return "It is set. Only a delivery shows whether the forge has the same one."

    def name_and_delivery(self, headers: Headers) -> tuple[str, str]:
        if not (name := headers.get(self.event_header.lower())):
            raise BotError(f"The header `{self.event_header}` is missing.")
        for header in self.delivery_headers:
            if delivery := headers.get(header.lower()):
                # It becomes the name of a directory, and a signature may not cover it.
                if not re.fullmatch(r"[\w-]{1,100}", delivery, re.ASCII):
                    raise BotError(f"The header `{header}` is not a delivery id.")
                return name, delivery
        return name, str(uuid.uuid4())


def is_same(expected: str, given: str) -> bool:
    """In constant time."""
    return hmac.compare_digest(*(each.encode(errors="replace") for each in (expected, given)))


def validated(model: type[_Model], body: bytes) -> _Model:
    try:
        return model.model_validate_json(body)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the body"
        raise BotError(f"The webhook is malformed at `{where}`: {error['msg']}.") from invalid
