"""What a job's figures say about its request. Nothing, unless acting on it would matter."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tasks.analysis.usage import Measured
from tools.common import units
from tools.model import Advice
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord
from tools.slurm.sinfo import Limits
from tools.slurm.values import format_memory, format_time_limit

# In a briefer job the start-up is all there is to see.
_MIN_S_FOR_MEMORY = 10
_MIN_S_FOR_CORES = 60
_NEARLY = 0.9
_FAR_BELOW = 0.25
_MIN_SPARE_MEMORY = 2 * units.GIB
_IDLE_GPU = 0.02
_HEADROOM = 1.5
_MAX_THREADS = 4


def advise(
    measured: Measured,
    *,
    asked_cpus: int | None = None,
    cores_option: str = "cpus-per-task",
    survived_kill: bool = False,
) -> list[Advice]:
    """For a job that ran to its end. Without a profile, only the mean use of cores is known."""
    usage, used = measured.usage, measured.easyconfigs
    longest = max(used, key=lambda each: each.duration_s).easyconfig if used else None
    largest = max(used, key=lambda each: each.peak_rss_bytes or 0).easyconfig if used else None
    elapsed_s = usage.elapsed_s or 0
    advice = list(_time(usage, longest))
    if survived_kill:
        advice.append(_after_kill(usage, largest))
    elif elapsed_s >= _MIN_S_FOR_MEMORY:
        needed = max(measured.limited_bytes or 0, usage.peak_memory_bytes or 0)
        advice += _memory(replace(usage, peak_memory_bytes=needed), largest)
    if elapsed_s >= _MIN_S_FOR_CORES:
        cores = _cores(replace(usage, cpus=usable_cpus(usage, asked_cpus)), measured, cores_option)
        advice += (replace(each, easyconfig=longest) for each in cores)
        if usage.gpu_efficiency is not None and usage.gpu_efficiency < _IDLE_GPU:
            text = "The GPU stayed idle, so a node without one is enough."
            if not (usage.gpu_used_s or usage.gpu_type or measured.is_exact):
                text = (
                    "Slurm saw no GPU use. Unless it was a MIG slice, a node without one is enough."
                )
            advice.append(Advice(text))
    return advice


def usable_cpus(usage: JobRecord, asked: int | None) -> int | None:
    """Slurm grants whole cores, and counts each of their hardware threads as a CPU."""
    return asked if asked and asked < (usage.cpus or 0) <= _MAX_THREADS * asked else usage.cpus


def doubled(usage: JobRecord, ending: Ending | None, most: Limits | None = None) -> str:
    """The option that asks for twice what the job ran out of, or as much more as is allowed."""
    most = most or Limits()
    if ending is Ending.OUT_OF_MEMORY and usage.memory_bytes:
        had = usage.memory_bytes / (usage.nodes or 1)
        more = min(round_memory(2 * had), most.memory_bytes or math.inf)
        return f"--mem={format_memory(more)}" if more > had else ""
    if ending is Ending.TIME_LIMIT and usage.time_limit_s:
        more = min(2 * usage.time_limit_s, most.time_s or math.inf)
        return f"--time={format_time_limit(more)}" if more > usage.time_limit_s else ""
    return ""


def round_memory(size_bytes: float) -> int:
    """Upwards, to a size that a person would type."""
    step = units.GIB if size_bytes > 2 * units.GIB else 256 * units.MIB
    return math.ceil(size_bytes / step) * step


def _in(easyconfig: str | None, word: str = " in") -> str:
    return f"{word} `{easyconfig.removesuffix('.eb')}`" if easyconfig else ""


def _time(usage: JobRecord, longest: str | None) -> Iterator[Advice]:
    share = usage.time_efficiency
    if usage.elapsed_s and share and share >= _NEARLY:
        seconds = math.ceil(usage.elapsed_s * _HEADROOM / 300) * 300
        option = f"--time={format_time_limit(seconds)}"
        took = f"It took {units.percent(share)} of its time limit{_in(longest, ', longest for')}"
        yield Advice(f"{took}; `{option}` is safer.", option, longest)


def _after_kill(usage: JobRecord, largest: str | None) -> Advice:
    option = doubled(usage, Ending.OUT_OF_MEMORY)
    text = (
        f"A process or step was killed for lack of memory{_in(largest, ', probably in')}, and the "
        "job went on. Check that nothing is missing"
    )
    return Advice(f"{text}; `{option}` is safer." if option else f"{text}.", option, largest)


def _memory(usage: JobRecord, largest: str | None) -> Iterator[Advice]:
    peak, granted, share = usage.peak_memory_bytes, usage.memory_bytes, usage.mem_efficiency
    if not peak or not granted or not share:
        return
    option = f"--mem={format_memory(round_memory(peak * _HEADROOM / (usage.nodes or 1)))}"
    # Page cache fills whatever is granted, and is given up when memory is needed.
    if share >= _NEARLY and not usage.memory_includes_cache:
        used = f"It used {units.percent(share)} of its memory{_in(largest)}"
        yield Advice(f"{used}; `{option}` is safer.", option, largest)
    elif share <= _FAR_BELOW and granted - peak >= _MIN_SPARE_MEMORY:
        used = f"{units.size(peak)} of {units.size(granted)}{_in(largest)}"
        yield Advice(f"Memory peaked at {used}; `{option}` is enough.", option, largest)


def _cores(usage: JobRecord, measured: Measured, option_name: str) -> Iterator[Advice]:
    peak_cores, serial = measured.peak_cores, measured.serial
    granted, share, elapsed_s = usage.cpus or 0, usage.cpu_efficiency, usage.elapsed_s or 0
    if granted < 2 or share is None or share >= 0.5:
        return
    most = share * granted * 2 if peak_cores is None else peak_cores
    # A sample may overshoot a little.
    needed = max(1, math.ceil(most - 0.25))
    if needed <= granted / 2:
        option = f"--{option_name}={needed}" if (usage.nodes or 1) == 1 and option_name else ""
        fact = f"It never used more than {needed} of its {granted} cores"
        if peak_cores is None:
            fact = f"It used {units.number(share * granted)} of its {granted} cores on average"
        yield Advice(f"{fact}; `{option}` is enough." if option else f"{fact}.", option)
    elif serial and serial.duration_s >= max(_MIN_S_FOR_CORES, elapsed_s / 3):
        where = _in(serial.easyconfig)
        where += f" ({serial.step})" if serial.easyconfig and serial.step else ""
        yield Advice(
            f"For {units.duration(serial.duration_s)} in a row, only one of {granted} cores was "
            f"busy{where}. Look for `maxparallel`, or a step that ignores `parallel`."
        )
