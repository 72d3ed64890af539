import json
import re

from tools.profile.mermaid import charts
from tools.profile.model import Granted, Profile, Sample
from tools.profile.plot import figure, png
from tools.units import GIB, MIB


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
        "CPU used (blue), mean 2 cores, of 4 cores granted (orange)",
        "Memory used (blue), peak 1 GiB, of 2 GiB granted (orange)",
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
        "CPU (cores)": ["used, mean 2", "peak 2 cores", "granted 128 cores (axis broken)"],
        "Memory (GiB)": ["used", "peak 1 GiB", "granted 2 GiB"],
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
