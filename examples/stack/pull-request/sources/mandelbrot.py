"""Draws the Mandelbrot set: a preview on one core, then the picture on all of them."""

import multiprocessing
import os
import sys
from functools import partial
from pathlib import Path

SCALE = float(os.environ.get("EXAMPLE_SCALE", "1"))
CORES = int(os.environ.get("BUILD_CORES", "1"))
WHITE = 255


def shade(point):
    z = 0
    for step in range(WHITE):
        z = z * z + point
        if abs(z) > 2:
            return WHITE - step
    return 0


def row(size, y):
    return bytes(shade(complex(3 * x / size - 2, 3 * y / size - 1.5)) for x in range(size))


def draw(name, pixels, mapper):
    size = max(16, int((pixels * SCALE) ** 0.5))
    rows = mapper(partial(row, size), range(size))
    Path(name).write_bytes(f"P5 {size} {size} {WHITE}\n".encode() + b"".join(rows))


def build():
    draw("preview.pgm", 450_000, map)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        draw("mandelbrot.pgm", 1_800_000, pool.imap)


def check():
    pixels = Path("mandelbrot.pgm").read_bytes().split(b"\n", 1)[1]
    area = 9 * pixels.count(0) / len(pixels)
    if not 1.3 < area < 1.8:
        sys.exit(f"the set's area is about 1.5, not {area}")


if __name__ == "__main__":
    {"build": build, "check": check}[sys.argv[1]]()
