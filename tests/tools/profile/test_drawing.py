import json
import re
from dataclasses import replace
from itertools import combinations

import pytest

from tools.common.units import GIB, MIB
from tools.profile.mermaid import charts
from tools.profile.model import Granted, Mark, Profile, Sample
from tools.profile.plot import figure, png


def profile(count=10, rss_bytes=GIB, **more):
    samples = (Sample(n + 1, 2, rss_bytes, **more) for n in range(count))
    return Profile("sampler", 0, tuple(samples))


def titles(text):
    return re.findall(r'title "(.*)"', text)


def series(text):
    return [json.loads(values) for values in re.findall(r"line (.*)", text)]


def legends(drawn):
    return {a.get_ylabel(): [t.get_text() for t in a.get_legend().texts] for a in drawn.axes}


def test_charts_draw_and_name_what_was_granted():
    text = charts(profile(3), Granted(4, 2 * GIB))

    assert titles(text) == [
        "CPU used (blue), of 4 cores granted (orange)",
        "Memory used (blue), sampled peak 1 GiB, of 2 GiB granted (orange)",
    ]
    assert series(text) == [[2] * 3, [4] * 3, [1] * 3, [2] * 3]


def test_a_grant_that_would_flatten_the_curve_is_only_named():
    text = charts(profile(3, 100 * MIB), Granted(None, 32 * GIB))

    assert titles(text)[1].endswith("peak 100 MiB, of 32 GiB granted (far above this scale)")
    assert 'y-axis "MiB" 0 --> 110' in text
    assert series(text) == [[2] * 3, [100] * 3]


def test_a_long_job_gives_small_charts_that_show_a_brief_peak():
    samples = list(profile(4000, gpu_busy=0.5).samples)
    samples[1234] = Sample(1235, 2, 30 * GIB, gpu_busy=0.5)
    text = charts(Profile("sampler", 0, tuple(samples)), Granted(16, 32 * GIB))

    assert len(text) < 3000
    assert "|" not in text
    assert max(series(text)[2]) == 30
    assert titles(text)[2] == "GPU load (blue), mean 50 %"


def test_uneven_samples_keep_their_place_in_time():
    samples = (Sample(90, 1, GIB), *(Sample(91 + n, 8, GIB) for n in range(30)))
    cores = series(charts(Profile("sampler", 0, samples), Granted(None, None)))[0]

    assert (cores.count(1), cores.count(8)) == (23, 7)


def test_mermaid_reaches_the_last_point():
    for count in range(3, 200, 7):
        text = charts(profile(count), Granted(None, None))
        end, points = float(re.search(r"x-axis .* --> (.*)", text)[1]), len(series(text)[0])
        at = 0.0
        for _ in range(points - 1):  # as Mermaid steps along the axis
            at += end / (points - 1)
        assert at == end


def test_a_job_too_short_shows_no_zeros():
    drawn = figure(profile(1), Granted(4, GIB), "Job 1")

    assert charts(profile(1), Granted(4, GIB)) == ""
    assert not drawn.axes
    assert drawn.texts[-1].get_text() == "The job was too short to be sampled."


def test_the_picture_labels_peaks_limits_and_the_ending():
    drawn = figure(profile(), Granted(128, 2 * GIB), "Job 1", "out of memory")

    assert legends(drawn) == {
        "CPU (cores)": ["used", "sampled peak 2 cores", "granted 128 cores (axis broken)"],
        "Memory (GiB)": ["used", "sampled peak 1 GiB", "granted 2 GiB"],
    }
    assert drawn.axes[0].get_ylim()[1] < 4
    assert [text.get_text() for text in drawn.axes[1].texts] == ["out of memory"]


def test_io_and_gpu_get_panels_and_any_title_is_plain_text():
    busy = profile(read_bytes=MIB, gpu_busy=0.5, gpu_memory_bytes=GIB)

    assert list(legends(figure(busy, Granted(None, None), "")))[2:] == [
        "I/O (MiB/s)",
        "GPU (%)",
        "GPU memory\n(GiB)",
    ]
    assert png(busy, Granted(None, None), r"$\nonsense{$ 漢", r"$\frac$").startswith(b"\x89PNG")


def marked(count, seconds=10, name="P{}-1.0-GCC-13.eb"):
    """The last easyconfig fails, within a second."""
    marks = []
    for n in range(count):
        at_s, last = n * seconds, n == count - 1
        marks += [
            Mark(at_s, "easyconfig", name.format(n)),
            Mark(at_s, "step", "building"),
            Mark(at_s + (0.5 if last else seconds / 2), "step", "testing"),
            Mark(at_s + (1 if last else seconds), "end", "failed" if last else "completed"),
        ]
    return replace(profile(count * seconds), marks=tuple(marks))


def test_the_band_names_easyconfigs_and_phases():
    band = figure(marked(3), Granted(None, None), "").axes[0]

    assert {text.get_text() for text in band.texts} == {
        "P0-1.0-GCC-13",
        "P1-1.0-GCC-13",
        "P2 (failed)",
    }
    assert [text.get_text() for text in band.get_legend().texts] == ["build", "test"]


@pytest.mark.parametrize("count", [12, 100])
def test_names_never_overlap_and_the_failed_one_is_there(count):
    drawn = figure(marked(count, name="A-rather-long-name{}-1.eb"), Granted(None, None), "")
    drawn.draw_without_rendering()
    texts = drawn.axes[0].texts
    boxes = [text.get_window_extent() for text in texts]

    assert f"A-rather-long-name{count - 1} (failed)" in [text.get_text() for text in texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(box.x0 >= 0 and box.x1 <= drawn.bbox.x1 for box in boxes)


def test_the_gantt_chart_stays_small_and_shows_the_failure():
    text = charts(marked(100), Granted(None, None)).partition("\ngantt\n")[2]

    assert len(text) < 2000
    assert "8 of 100 easyconfigs" in text
    assert ":crit" in text.partition("section P99-1.0-GCC-13 (failed)\n")[2]


def test_no_name_breaks_out_of_the_gantt_chart():
    text = charts(marked(3, name="a|\n```%%{{#;:<b>.eb"), Granted(None, None))

    assert re.findall("section (.*)", text) == [
        "a____________b_.eb" + end for end in ("", " (2)", " (failed)")
    ]
