import pytest

from tasks.analysis.advice import advise
from tasks.analysis.usage import analyse
from tools.common.units import MIB
from tools.profile.model import Profile, Sample
from tools.slurm.ending import Ending
from tools.slurm.gathering import Gathering, gathering_of
from tools.slurm.record import JobRecord

KERNEL = Gathering(uses_cgroups=True, includes_cache=True, is_kernel_peak=True)
NO_CACHE = Gathering(uses_cgroups=True)
SUMS = Gathering(limits_summed_rss=True)


def job(peak=0, **fields):
    usual = {"state": "COMPLETED", "node_list": "n1", "elapsed_s": 100, "memory_bytes": 3000 * MIB}
    return JobRecord("1", peak_memory_bytes=peak * MIB, **usual | fields)


def profile(method, peak, summed=0, cores=1):
    sizes = {"rss_bytes": peak * MIB, "summed_rss_bytes": summed * MIB}
    return Profile("sampler", 0, tuple(Sample(n, cores, **sizes) for n in (1, 2, 3)), (), method)


@pytest.mark.parametrize(
    ("gathering", "accounted", "sampled", "expected"),
    [
        (KERNEL, 1024, profile("cgroup", 12, 12), 12),
        (KERNEL, 411, profile("cgroup", 410, 12), 410),
        (KERNEL, 220, profile("", 2680), 220),
        (NO_CACHE, 300, profile("cgroup", 220, 2680), 300),
        (Gathering(), 2680, profile("processes", 220, 2680), 220),
        (Gathering(), 900, profile("processes", 220, 230), 890),
        (Gathering(), 900, profile("", 220), 900),
    ],
)
def test_the_peak(gathering, accounted, sampled, expected):
    usage = analyse(job(accounted), None, sampled, gathering).usage

    assert (usage.peak_memory_bytes / MIB, usage.memory_includes_cache) == (expected, False)


@pytest.mark.parametrize(
    ("gathering", "state", "note"),
    [
        (KERNEL, "COMPLETED", " Its memory includes page cache, so the job may need much less."),
        (KERNEL, "OUT_OF_MEMORY", ""),
        (NO_CACHE, "COMPLETED", " Accounting may have missed a peak."),
    ],
)
def test_without_a_profile_the_note_says_how_far_to_trust_slurm(gathering, state, note):
    assert (
        analyse(job(300, state=state), None, None, gathering).note == "There is no profile." + note
    )


@pytest.mark.parametrize(
    ("ending", "accounted", "expected"),
    [(Ending.OUT_OF_MEMORY, 3100, 3100 * MIB), (Ending.OUT_OF_MEMORY, 2, None), (None, 2900, None)],
)
def test_a_brief_job_keeps_only_the_peak_that_it_was_killed_for(ending, accounted, expected):
    one_sample = Profile("sampler", 0, (Sample(1, 1, rss_bytes=2 * MIB),))

    usage = analyse(job(accounted, elapsed_s=3), ending, one_sample, SUMS).usage

    assert usage.peak_memory_bytes == expected


def test_a_kill_that_the_job_survived_is_its_peak():
    record = job(295, step_out_of_memory=True)

    assert analyse(record, None, profile("cgroup", 10), KERNEL).usage.peak_memory_bytes == 295 * MIB


@pytest.mark.parametrize(("method", "expected"), [("cgroup", 220), ("processes", 1024)])
def test_two_samples_of_a_cgroup_are_enough(method, expected):
    rare = Profile("sampler", 0, tuple(Sample(n, 1, 220 * MIB) for n in (15, 40)), (), method)

    assert analyse(job(1024), None, rare, KERNEL).usage.peak_memory_bytes == expected * MIB


def test_where_slurm_kills_for_summed_rss_the_advice_goes_by_that():
    measured = analyse(job(2800), None, profile("processes", 220, 2800), SUMS)

    assert measured.usage.peak_memory_bytes == 220 * MIB
    assert "2.73 GiB, with the job's limit" in measured.note
    assert [each.option for each in advise(measured)] == ["--mem=5G"]


@pytest.mark.parametrize(("gathering", "expected"), [(KERNEL, 50), (SUMS, None)])
def test_only_cgroups_keep_the_cpu_time_of_a_killed_job(gathering, expected):
    killed = job(state="TIMEOUT", cpu_used_s=50)

    assert analyse(killed, Ending.TIME_LIMIT, None, gathering).usage.cpu_used_s == expected


@pytest.mark.parametrize(
    ("asked", "granted", "advised"),
    [(1, 2, []), (2, 4, []), (8, 16, ["--cpus-per-task=2"]), (1, 128, ["--cpus-per-task=2"])],
)
def test_cores_are_compared_with_the_request_where_a_core_has_two_threads(asked, granted, advised):
    cores = min(2, granted // 2)
    record = job(1500, cpus=granted, cpu_used_s=90 * cores)
    measured = analyse(record, None, profile("cgroup", 1500, cores=cores), KERNEL)

    assert [each.option for each in advise(measured, asked_cpus=asked)] == advised


def test_a_gpu_that_the_sampler_could_not_measure_is_not_idle():
    measured = analyse(job(1500, gpus=1, gpu_used_s=0), None, profile("cgroup", 1500), KERNEL)

    assert measured.usage.gpu_efficiency is None and advise(measured) == []


@pytest.mark.parametrize(
    ("version", "plugin", "parameters", "has_cache"),
    [
        ("23.02.7", "cgroup/v2", "", False),
        ("23.11.1", "cgroup/v2", "", True),
        ("24.05.4", "cgroup/v1", "", False),
        ("24.11.5", "cgroup/v1", "no_file_cache", True),
        ("25.11.0", "autodetect", "No_File_Cache", False),
        ("26.05.0", "autodetect", "(null)", True),
    ],
)
def test_which_versions_count_page_cache(version, plugin, parameters, has_cache):
    settings = {"JobAcctGatherType": "jobacct_gather/cgroup", "JobAcctGatherParams": parameters}
    settings |= {"SLURM_VERSION": version, "CgroupPlugin": plugin}

    assert gathering_of(settings).includes_cache is has_cache
