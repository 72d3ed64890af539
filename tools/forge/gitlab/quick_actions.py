"""GitLab carries out a line such as `/merge` in a note, with the rights of the note's author."""

import re

_SLASH = "&#47;"


def escaped(body: str) -> str:
    """Also in code blocks, since releases differ in what they take for one. GitLab drops every
    carriage return before it looks."""
    return re.sub(r"(?m)^([^\S\n]*)/", rf"\1{_SLASH}", body.replace("\r", ""))


def unescaped(body: str) -> str:
    """So that a note reads as the bot wrote it, and is not edited again for the difference."""
    return re.sub(rf"(?m)^([^\S\n]*){_SLASH}", r"\1/", body)
