"""Writes a greeting (`build`) and reads it back (`check`)."""

import sys
from pathlib import Path

GREETING = Path("greeting.txt")


def build():
    GREETING.write_text("Hello, world\n")


def check():
    if not GREETING.read_text().startswith("Hello"):
        sys.exit("that is no greeting")


if __name__ == "__main__":
    {"build": build, "check": check}[sys.argv[1]]()
