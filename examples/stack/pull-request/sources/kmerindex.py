"""Finds a synthetic genome's repeats and GC content, with an index of some 500 MiB."""

import os
import random
import sys
from collections import Counter
from pathlib import Path

SCALE = float(os.environ.get("EXAMPLE_SCALE", "1"))
LENGTH = max(1000, int(2_000_000 * SCALE))
K = 31
REPEAT = "GATTACA" * 4 + "CAT"
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def canonical(kmer):
    """The same for a sequence and for its copy on the opposite strand."""
    return min(kmer, kmer.translate(COMPLEMENT)[::-1])


def build():
    bases = "".join(random.Random(1).choices("ACGT", k=LENGTH))
    genome = REPEAT + bases + REPEAT

    index = {}
    for position in range(len(genome) - K + 1):
        index.setdefault(canonical(genome[position : position + K]), []).append(position)

    gc_content = Counter()
    with Path("repeats.txt").open("w") as repeats:
        while index:
            kmer, positions = index.popitem()
            gc_content[sum(base in "GC" for base in kmer)] += 1
            if len(positions) > 1:
                print(kmer, *positions, file=repeats)
    Path("gc.txt").write_text("".join(f"{gc} {n}\n" for gc, n in sorted(gc_content.items())))


def check():
    if canonical(REPEAT) not in Path("repeats.txt").read_text().split():
        sys.exit("the planted repeat was not found")


if __name__ == "__main__":
    {"build": build, "check": check}[sys.argv[1]]()
