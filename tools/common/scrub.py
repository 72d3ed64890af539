"""Take what looks like a credential out of text that is about to be published."""

import re

HIDDEN = "[hidden]"

_TOKENS = re.compile(
    r"(gh[pousr]_|github_pat_)[A-Za-z0-9_]{20}[\w.-]*|\b(glpat-|whsec_|xox[abprs]-|pypi-AgE)[\w.-]{16,}"
    r"|\b(hf|npm)_[A-Za-z0-9]{30,}"
    r"|\b(AKIA|ASIA)[0-9A-Z]{16}\b"
    r"|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*-----|\Z)"
    # A key's lines, where the excerpt has cut off its beginning.
    r"|^(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{60,}={0,2}$",
    re.MULTILINE,
)
# What leads up to the secret is kept, so that the line still makes sense.
_AFTER_A_LABEL = re.compile(
    r"(://[^\s/:@]{0,100}:)[^\s@/]+(?=@)"
    r"|(://)[\w.-]{20,}(?=@)"
    r"|(authorization: *(?:bearer |basic |token )?|bearer )[^\s'\"]{8,}"
    r"|((?:token|secret|passw(?:or)?d|passphrase|(?:api|access|license|private)[_-]?key|signature)"
    r"(?:_\w{0,20})?(?: ?=(?!=) ?|['\"]: ))(?:'[^'\n]*'|\"[^\"\n]*\"|[^\s&]{4,})"
    r"|(password: |-token: |(?:-u|--user) [^\s:]{1,100}:)\S+"
    r"|(--[\w-]{0,20}(?:token|password|secret) )\S+",
    re.IGNORECASE,
)


def scrubbed(text: str) -> str:
    text = _TOKENS.sub(HIDDEN, text)
    return _AFTER_A_LABEL.sub(lambda found: f"{found[found.lastindex or 0]}{HIDDEN}", text)
