"""The options of sbatch, Slurm 20.11 to 26.05. docs/resources.md describes these tables."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


NO_VALUE = _names("""
    consolidate-segments contiguous external help hold ignore-pbs no-requeue overcommit
    oversubscribe parsable quiet reboot spread-job spread-segments stepmgr test-only usage
    use-min-nodes verbose version wait
""")

# The value counts only when attached: `--nice=5`, `-koff`.
OPTIONAL_VALUE = _names("""
    exclusive get-user-env nice no-kill oom-kill-step propagate requeue resv-ports
""")

NEEDS_VALUE = _names("""
    account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment
    constraint container container-id container-type context core-spec cores-per-socket cpu-freq
    cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution error exclude export
    export-file extra extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket
    gpus-per-task gres gres-flags hint input job-name kill-on-invalid-dep licenses mail-type
    mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mem-update mincpus network nodefile
    nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket
    ntasks-per-tres open-mode output partition power prefer priority profile qos reservation
    resources segment signal sockets-per-node switches thread-spec threads-per-core time time-min
    tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap
""")

KNOWN = NO_VALUE | OPTIONAL_VALUE | NEEDS_VALUE

ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node"}

SHORT = {
    "A": "account",
    "a": "array",
    "B": "extra-node-info",
    "b": "begin",
    "C": "constraint",
    "c": "cpus-per-task",
    "D": "chdir",
    "d": "dependency",
    "e": "error",
    "F": "nodefile",
    "G": "gpus",
    "H": "hold",
    "h": "help",
    "i": "input",
    "J": "job-name",
    "k": "no-kill",
    "L": "licenses",
    "M": "clusters",
    "m": "distribution",
    "N": "nodes",
    "n": "ntasks",
    "O": "overcommit",
    "o": "output",
    "p": "partition",
    "Q": "quiet",
    "q": "qos",
    "S": "core-spec",
    "s": "oversubscribe",
    "t": "time",
    "V": "version",
    "v": "verbose",
    "W": "wait",
    "w": "nodelist",
    "x": "exclude",
}

# Given twice, these add up. Of any other option, sbatch takes the last.
ACCUMULATING = _names("mail-type verbose")

# sbatch refuses the members of a set together, or lets one win whatever their order.
RIVALS = (
    _names("mem mem-per-cpu mem-per-gpu"),
    _names("cpus-per-task cpus-per-gpu"),
    _names("exclusive oversubscribe"),
    _names("requeue no-requeue"),
    _names("core-spec thread-spec"),
    _names("nodelist nodefile"),
    _names("bb bbf"),
    _names("quiet verbose"),
    _names("hint ntasks-per-core"),
    _names("hint threads-per-core"),
    _names("hint extra-node-info"),
    _names("ntasks-per-gpu ntasks-per-node"),
    _names("ntasks-per-gpu gpus-per-task"),
    _names("ntasks-per-gpu gpus-per-socket"),
)

# What a pull request may not set, by reason.
REFUSED = {
    "changes what the job runs": _names(
        "wrap array bb bbf container container-id container-type external ignore-pbs"
    ),
    "changes the job's environment": _names("export export-file get-user-env"),
    "changes the user that the job runs as": _names("uid gid context mcs-label"),
    "changes where the job runs": _names("chdir clusters cluster-constraint"),
    "changes which files are read or written": _names("output error input open-mode nodefile"),
    "changes how the bot submits and follows the job": _names(
        "job-name hold wait test-only parsable quiet verbose help usage version"
    ),
    "sends mail in the site's name": _names("mail-user"),
    "is for the cluster's operators": _names("priority reboot"),
}

# sbatch takes a value with a slash in it for the name of a file, and quotes from that in errors.
HOST_LISTS = _names("nodelist exclude")
