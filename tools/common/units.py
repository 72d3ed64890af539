"""Sizes, durations and shares as people read them."""

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40


def size_unit(size_bytes: float) -> tuple[str, int]:
    """The largest unit that the size fills, and its worth in bytes."""
    for name, worth in (("TiB", TIB), ("GiB", GIB), ("MiB", MIB)):
        if size_bytes >= worth:
            return name, worth
    return "KiB", KIB


def number(value: float) -> str:
    """About three digits, and never an exponent."""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    text = f"{value:.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def size(size_bytes: float) -> str:
    name, worth = size_unit(size_bytes)
    return f"{number(size_bytes / worth)} {name}"


def duration(seconds: float) -> str:
    """The two leading units: `3 min 20 s`, `2 h`."""
    whole = round(seconds)
    if seconds > 0 and not whole:
        return "under 1 s"
    parts = [(whole // 3600, "h"), (whole // 60 % 60, "min"), (whole % 60, "s")]
    while len(parts) > 1 and not parts[0][0]:
        del parts[0]
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count) or "0 s"


def percent(fraction: float) -> str:
    return "under 1 %" if 0 < fraction < 0.01 else f"{fraction * 100:.0f} %"


def count(amount: float, noun: str) -> str:
    text = number(amount)
    return f"{text} {noun}" if text == "1" else f"{text} {noun}s"


def cores(amount: float) -> str:
    return count(amount, "core") if amount >= 0.01 else "under 0.01 cores"
