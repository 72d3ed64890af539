"""The one place that starts Slurm's programs, and that says what their failures mean."""

import getpass
import logging
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.common import meters, process
from tools.common.environment import job_environment
from tools.common.errors import BotError, TemporaryError
from tools.slurm import qos, queue, sinfo
from tools.slurm.gathering import UNKNOWN, Gathering, gathering_of
from tools.slurm.options import Option, value_of
from tools.slurm.record import JobRecord
from tools.slurm.sacct import parse

log = logging.getLogger(__name__)

# The clocks of this host and of the controller may differ.
CLOCK_MARGIN_S = 3600
_IDS_PER_CALL = 5000
_TIMEOUT_S = 120
_REMEMBERED_S = 600
_UNREACHABLE = re.compile(
    r"socket timed out|unable to contact slurm|connection (refused|failure|reset|timed out)"
    r"|resource temporarily unavailable|zero bytes were|in standby mode|persistent connection"
    r"|unexpected message received|protocol authentication error|connection forced closed"
    r"|unexpected missing socket error",
    re.IGNORECASE,
)
# Refusals that pass without anyone changing the job, and what they mean.
_BUSY = {
    r"(QOS|Assoc)\w*SubmitJob|MaxSubmitJobs": "the account has as many jobs as it may submit",
    "Required partition not available": "the partition accepts no new jobs right now",
    "System submissions disabled": "the cluster accepts no new jobs right now",
}
_JOB_IS_OVER = re.compile(r"already (finished|complet)|invalid job id", re.IGNORECASE)
_NO_CLUSTER = re.compile(r"no cluster '|configuration source|slurm\.conf", re.IGNORECASE)
# A site's wrapper may print more, or drop --parsable.
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", re.M)
# SQUEUE_PARTITION and the like would hide jobs.
_FILTERS = ("SQUEUE_", "SINFO_", "SCANCEL_", "SACCT_")
# Unix times and whole array ranges, whatever the user has set.
_FORMATS = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}

_answers: dict[tuple[str, ...], tuple[float, str]] = {}


class NoClusterError(BotError):
    """Asking again would not help: there is no Slurm here, or no such cluster."""


class NoAccountingError(BotError):
    """sacct is not installed, or the cluster keeps no accounts."""


class BusyError(BotError):
    """Slurm has not taken the job, but will later."""


class JobIsOverError(BotError):
    """The controller has no such job, or it has ended."""


@dataclass(frozen=True)
class Client:
    """`Config.slurm` has the site's commands. A `cluster` of "" is the host's own."""

    sbatch: Sequence[str] = ("sbatch",)
    scancel: Sequence[str] = ("scancel",)
    squeue: Sequence[str] = ("squeue",)
    scontrol: Sequence[str] = ("scontrol",)
    # Whose jobs they are, if `sbatch` switches to another account.
    user: str | None = None
    job_environment: Callable[[], dict[str, str]] = job_environment

    @property
    def own_jobs(self) -> str:
        return f"--user={self.user or getpass.getuser()}"

    def program(self, name: str) -> str:
        """A site that names squeue by its path may have none of Slurm's commands on `PATH`."""
        sibling = Path(self.squeue[0]).with_name(name)
        return str(sibling) if sibling.is_absolute() and sibling.exists() else name

    def submit(
        self, options: Sequence[Option], directory: Path, script: Sequence[str], lock: int
    ) -> tuple[str, str]:
        """The job's id and cluster. `script` includes its arguments. sbatch inherits `lock`."""
        words = [*(each.argument for each in options), "--parsable"]
        done = self._sbatch(words, directory, script, pass_fds=[lock])
        for job_id, cluster in reversed(_SUBMITTED.findall(process.text(done.stdout))):
            return job_id, cluster
        meters.count("slurm_errors", command="sbatch")
        said = process.text(done.stderr + done.stdout)
        if done.returncode < 0 or _UNREACHABLE.search(said):
            raise TemporaryError("sbatch gave no job id.", detail=said)
        if not done.returncode:  # as for `--gres=help`
            raise BotError("sbatch submitted no job, and gave no error.", detail=said)
        if why := next((_BUSY[each] for each in _BUSY if re.search(each, said)), None):
            raise BusyError(f"Slurm does not accept the job right now: {why}.", detail=said)
        raise BotError("Slurm rejected the job.", detail=said)

    def test_submission(self, options: Sequence[Option], directory: Path, script: Path) -> str:
        """The partition that Slurm would choose, if it says."""
        done = self._sbatch(
            ["--test-only", *(o.argument for o in options)], directory, [str(script)]
        )
        said = process.text(done.stderr + done.stdout)
        if real := _SUBMITTED.search(process.text(done.stdout)):
            self.cancel(real[1], real[2] or "")
            raise BotError(
                f"`{self.sbatch[0]}` ignored `--test-only`; its job {real[1]} has been cancelled.",
                "Let `submit_command` pass all its arguments on to sbatch.",
            )
        if done.returncode:
            raise BotError("Slurm rejects the job.", detail=said)
        return "".join(re.findall(r" in partition (\S+)", said)[:1])

    def run_attached(
        self, options: Sequence[Option], directory: Path, command: Sequence[str], has_terminal: bool
    ) -> int:
        """A job with this program's input and output. Returns its exit status."""
        words = [self.program("srun"), *(each.argument for each in options), "--mpi=none"]
        words += ["--pty"] if has_terminal else []
        return process.run_attached([*words, *command], directory, self.job_environment())

    def release(self, job_id: str, cluster: str, options: Sequence[Option]) -> None:
        self._act([*self._scontrol(cluster, options, job_id), "release", job_id])

    def cancel(self, job_id: str, cluster: str) -> bool:
        """False if the controller has no such job, or it has ended."""
        # scancel does not take an array's throttle.
        job_id = re.sub(r"%[0-9]+", "", job_id)
        return self._act([*self.scancel, *on(cluster), "--verbose", job_id])

    def queue(self, clusters: str, selection: str) -> list[queue.QueueEntry]:
        words = [*self.squeue, *on(clusters), "--noheader", "--all", selection, "--states=all"]
        try:
            entries = queue.parse_squeue(_run([*words, f"--Format={queue.FORMAT}"]))
            # In a federation, that is the stub of a job which runs on another cluster.
            return [each for each in entries if each.record.state != "REVOKED"]
        except JobIsOverError:  # for a single id, not knowing it is an error
            return []
        except process.MissingProgramError as error:
            raise NoClusterError(error.message, "Run this where Slurm is installed.") from error
        except BotError as error:
            if _NO_CLUSTER.search(error.detail) and not isinstance(error, TemporaryError):
                raise NoClusterError("That cluster can't be found.", detail=error.detail) from error
            raise

    def records(
        self,
        *selection: str,
        since: float | None = None,
        until: float | None = None,
        extra_fields: Sequence[str] = (),
        keep_text: bool = False,
        timeout_s: float = _TIMEOUT_S,
        on_problem: Callable[[int, str], None] | None = None,
    ) -> Iterator[JobRecord]:
        """Every attempt at the jobs that options such as `--jobs=1,2` or `--allusers` select.

        Without `since`, sacct looks back to midnight, but with `--jobs` for ever. `extra_fields`
        end up in each record's `extra`. A failure is raised before the first record.
        """
        known = {name.lower() for name in parse.FIELDS}
        further = {name.lower(): name for name in extra_fields if name.lower() not in known}
        words = [self.program("sacct"), *selection, "--duplicates", "--noconvert", "--parsable2"]
        if not any(each.startswith("--clusters") for each in selection):
            # All of Slurm's other programs obey this variable.
            clusters = on(os.environ.get("SLURM_CLUSTERS", ""))
            is_by_id = any(each.startswith("--jobs") for each in selection)
            words += clusters or (["--federation"] if is_by_id else [])
        if since is not None:
            end = f"now+{CLOCK_MARGIN_S}" if until is None else _local(until)
            words += [f"--starttime={_local(since)}", f"--endtime={end}"]
        words.append(f"--delimiter={parse.DELIMITER}")
        words.append(f"--format={','.join([*parse.FIELDS, *further.values()])}")
        # A file keeps a busy day out of memory, and a failed call's half answer from being read.
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="\n") as file:
            try:
                _run(words, timeout_s=timeout_s, stdout=file.fileno())
            except process.MissingProgramError as error:
                hint = "Run this where Slurm is installed."
                raise NoAccountingError(error.message, hint) from error
            file.seek(0)
            yield from parse.parse_sacct(
                file, delimiter=parse.DELIMITER, on_problem=on_problem, keep_text=keep_text
            )

    def sacct_fields(self) -> list[str]:
        """Those that this version has; none if that is not known."""
        return _if_allowed(self.program("sacct"), "--helpformat").split()

    def settings(self, cluster: str = "") -> dict[str, str]:
        return _settings(_remembered(*self._scontrol(cluster), "show", "config"))

    def gathering(self, cluster: str = "") -> Gathering:
        try:
            return gathering_of(self.settings(cluster))
        except BotError:
            return UNKNOWN

    def with_cache_noted(self, records: Iterable[JobRecord]) -> Iterator[JobRecord]:
        """Mark the records from clusters whose memory figures are known to include the page
        cache."""
        by_cluster: dict[str | None, bool] = {}
        for record in records:
            if record.peak_memory_bytes and record.cluster not in by_cluster:
                found = self.gathering(record.cluster or "")
                by_cluster[record.cluster] = found.uses_cgroups and found.includes_cache
            if record.peak_memory_bytes and by_cluster[record.cluster]:
                record.memory_includes_cache = True
            yield record

    def node_groups(self, clusters: str = "", *, hidden_too: bool = True) -> list[sinfo.NodeGroup]:
        words = [self.program("sinfo"), *on(clusters), *(["--all"] if hidden_too else [])]
        return sinfo.parse_sinfo(_remembered(*words, "--noheader", "--exact", sinfo.FORMAT))

    def partition_limits(self, options: Sequence[Option]) -> sinfo.Limits:
        """Of the partition that a job with these options goes to, as far as they can be read."""
        cluster = _first_cluster(options)
        try:
            groups = self.node_groups(cluster)
        except BotError as error:  # as with `PrivateData=nodes`
            log.info("the nodes' sizes are not known: %s", error)
            groups = []
        show = (*self._scontrol(cluster, options), "--all", "--oneliner", "show")
        # One node stands for its group, since the list of all may have megabytes.
        names = ",".join(sorted({group.first_node for group in groups} - {""}))
        nodes = _if_allowed(*show, "node", names) if names else ""
        wanted = value_of(options, "partition")
        return sinfo.limits(_if_allowed(*show, "partition"), groups, wanted, nodes)

    def qos_limits(self, options: Sequence[Option]) -> sinfo.Limits:
        """What its QOS and association allow a single job, as far as that can be read."""
        cluster = _first_cluster(options)
        scontrol = self._scontrol(cluster, options)
        settings = _settings(_if_allowed(*self._scontrol(cluster), "show", "config"))
        if not re.search("limits|safe|all", settings.get("AccountingStorageEnforce", "")):
            return sinfo.Limits()
        show = self.program("sacctmgr"), "--noheader", "--parsable2", "show"
        whose = self.user or getpass.getuser(), f"cluster={settings.get('ClusterName', '')}"
        partitions = _if_allowed(*scontrol, "--all", "--oneliner", "show", "partition")
        return qos.limits(
            _if_allowed(*show, "qos", qos.QOS_FORMAT),
            _if_allowed(*show, "user", *whose, "withassoc", qos.USER_FORMAT),
            sinfo.chosen_partitions(partitions, value_of(options, "partition")),
            options,
        )

    def merge_profile(self, job_id: str, destination: Path, *options: str) -> None:
        # sh5util leaves files where it runs, and exits with 0 even if it found nothing.
        with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
            merged = Path(scratch, "merged.h5")
            words = [self.program("sh5util"), *options, "-j", job_id, "-o", str(merged)]
            _run(words, cwd=merged.parent)
            if merged.exists():
                merged.replace(destination)

    def ping(self, timeout_s: float) -> bool | None:
        """Whether the controller answers. None where Slurm is not installed or set up."""
        try:
            done = process.run([*self._scontrol(""), "ping"], timeout_s=timeout_s)
        except BotError as error:
            return False if isinstance(error, TemporaryError) else None
        return True if b"is UP" in done.stdout else False if b"DOWN" in done.stdout else None

    def _sbatch(
        self, options: Sequence[str], cwd: Path, script: Sequence[str], **how: Any
    ) -> subprocess.CompletedProcess[bytes]:
        words = [*self.sbatch, *options, f"--chdir={cwd}", *script]
        return _start(words, cwd=cwd, env=self.job_environment(), **how)

    def _act(self, words: Sequence[str]) -> bool:
        try:
            _run(words, exits_with_zero=True)
        except JobIsOverError:
            return False
        return True

    def _scontrol(
        self, cluster: str, options: Sequence[Option] = (), job_id: str = ""
    ) -> list[str]:
        """With the original bot's placeholders filled in."""
        values = {"jobid": job_id, "cluster": cluster, "state": "PENDING", "reason": "JobHeldUser"}
        values["partition"] = value_of(options, "partition") or ""
        words = list(self.scontrol)
        at = next((index for index, word in enumerate(words) if "%(cluster)s" in word), None)
        if at is None:
            words += on(cluster)
        elif not cluster:
            # The host's own cluster needs no name, so drop the option along with its value.
            del words[at if words[at].startswith("-") else max(1, at - 1) : at + 1]
        return [re.sub(r"%\((\w+)\)s", lambda m: values.get(m[1], m[0]), word) for word in words]


def on(clusters: str) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []


def by_ids(ids: Sequence[str]) -> list[str]:
    """The options that select these jobs, one for each call."""
    starts = range(0, len(ids), _IDS_PER_CALL)
    return [f"--jobs={','.join(ids[at : at + _IDS_PER_CALL])}" for at in starts]


def _local(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(moment))


def _remembered(*words: str) -> str:
    """The output of a command whose answer rarely changes."""
    if words not in _answers or time.monotonic() - _answers[words][0] > _REMEMBERED_S:
        _answers[words] = time.monotonic(), _run(words)
    return _answers[words][1]


def _if_allowed(*words: str) -> str:
    """Like `_remembered`, but empty where Slurm does not say."""
    try:
        return _remembered(*words)
    except BotError as error:
        log.info("%s", error)
        return ""


def _settings(shown: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) += (.*)$", shown, re.MULTILINE))


def _first_cluster(options: Sequence[Option]) -> str:
    return (value_of(options, "clusters") or "").partition(",")[0]


def _run(words: Sequence[str], exits_with_zero: bool = False, **how: Any) -> str:
    """`exits_with_zero` is for a program that does so even after an error."""
    env = {k: v for k, v in job_environment().items() if not k.startswith(_FILTERS)} | _FORMATS
    done = _start(words, env=env, **how)
    said = process.text(done.stderr)
    # With several clusters, squeue exits with 0 although one of them did not answer.
    is_away = _UNREACHABLE.search(said)
    if not (is_away or done.returncode or (exits_with_zero and "error:" in said)):
        return process.text(done.stdout or b"")
    if _JOB_IS_OVER.search(said):
        raise JobIsOverError(f"`{words[0]}` found no such job.", detail=said)
    if "accounting storage is disabled" in said:
        raise NoAccountingError("This cluster keeps no accounting records.", detail=said)
    meters.count("slurm_errors", command=Path(words[0]).name)
    if is_away:
        raise TemporaryError(f"Slurm did not answer `{words[0]}`.", detail=said)
    raise BotError(f"`{words[0]}` failed.", detail=said)


def _start(
    words: Sequence[str], timeout_s: float = _TIMEOUT_S, **how: Any
) -> subprocess.CompletedProcess[bytes]:
    try:
        return process.run(words, timeout_s=timeout_s, **how)
    except TemporaryError:
        meters.count("slurm_errors", command=Path(words[0]).name)
        raise
