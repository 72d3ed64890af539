"""`report`, the history, `run` and the cluster's limits."""

import json
import re

import pytest

HOLD = "python3 -c 'import sys, time; x = b\"x\" * (int(sys.argv[1]) << 20); time.sleep(4)'"


@pytest.fixture
def change_slurm_conf(vm):
    def restart_after(command):
        wait = "until [[ $(sinfo -hN -t idle 2>/dev/null | wc -l) == 2 ]]; do sleep 1; done"
        restart = "systemctl restart slurmctld slurmd-n1 slurmd-n2"
        vm.run(f"cd /etc/slurm; {command}; {restart}; {wait}", "root")

    yield lambda sed_script: restart_after(f"sed -i.before '{sed_script}' slurm.conf")
    restart_after("mv slurm.conf.before slurm.conf")


def test_report_and_the_history_say_what_slurms_figures_mean(vm):
    said = vm.run("""cd $(mktemp -dp ~)
        submit() { sbatch --parsable --mem=300M --wrap "$1"; }
        cache=$(submit 'head -c 600M /dev/zero >large; rm large')
        step=$(submit "srun tail /dev/zero; true")
        killed=$(submit 'bash -c "while :; do :; done" & sleep 5; scancel $SLURM_JOB_ID; wait')
        while [[ $(squeue --me -h) ]]; do sleep 1; done
        for job in $cache $step $killed; do eessi-bot report $job; echo ====; done
        eessi-bot history collect --db h; eessi-bot history jobs --db h --job $cache""")

    cache, step, killed, history = said.split("====")
    assert re.search("MiB at peak, includes page cache", cache) and "is safer" not in cache
    assert re.search("Completed.*, but a process or step was killed for lack of memory", step)
    assert float(re.search(r"CPU +([\d.]+) cores? on average", killed)[1]) > 0.05
    assert "includes page cache" in history


def test_limits_are_read_and_a_job_above_them_is_called_hopeless(vm, change_slurm_conf):
    change_slurm_conf("/^NodeName/s/$/ MemSpecLimit=1000/")
    vm.limit("MaxTRESPerUser=mem=2000 MaxWall=600")

    said = vm.run("""job=$(sbatch --parsable --mem=3000 --time=5 -o /dev/null --wrap true)
        python -c "
from tools.slurm.client import Client
print(Client().partition_limits([]), Client().qos_limits([]))"
        until [[ $(squeue -hj $job -o %r) == QOS* ]]; do sleep 1; done
        eessi-bot report $job; scancel $job""")

    vm.limit("MaxTRESPerUser=mem=-1 MaxWall=-1")
    assert f"Limits(memory_bytes={4000 << 20}, time_s=172800, cpus=2, nodes=2)" in said
    assert f"Limits(memory_bytes={2000 << 20}, time_s=36000," in said
    assert "This job can never start: it alone asks for more than its account may use" in said


def test_run_works_inside_a_job_with_private_nodes_and_under_oom_kill_step(vm, change_slurm_conf):
    change_slurm_conf(r"$a TaskPluginParam=OOMKillStep\nPrivateData=nodes,partitions")
    (vm.share / "tasks").write_text(f"sleep 3; tail /dev/zero\n{HOLD} 50\n{HOLD} 150\n{HOLD} 80\n")

    said = vm.run("""cd $(mktemp -dp ~); export SLURM_NPROCS=4 SLURM_CPU_BIND=map_cpu:7
        eessi-bot run --job-file /share/tasks --nodes 1 --tasks-per-node 2 --mem 600M \\
            --follow --format json 2>/dev/null || true""")

    tasks = json.loads(said)
    assert [each["outcome"] for each in tasks] == ["out of memory", *3 * ["succeeded"]]
    for task, mib in zip(tasks[1:], (50, 150, 80), strict=True):
        assert mib < task["peak_memory_bytes"] / 2**20 < mib + 30


def test_each_slot_of_a_run_has_its_own_gpu(vm):
    # A card that is the task's has no driver; the others are forbidden.
    opens = (
        "for n in 0 1; do cat /dev/dummy-gpu$n 2>&1 | grep -q 'No such dev' && echo $n; done; true"
    )
    (vm.share / "gpus.sh").write_text(f"echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES; {opens}\n")

    said = vm.run("""cd $(mktemp -dp ~)
        eessi-bot run --batch-range n=1..4 --nodes 2 --tasks-per-node 2 --gpus-per-task 1 \\
            --mem 500M --follow --directory out -- sh /share/gpus.sh {p[n]} >&2
        for n in 1 2 3 4; do echo card: $(cat out/tasks/$n/stdout); done""")

    cards = re.findall(r"^card: (n\d) \d (\d)$", said, re.MULTILINE)
    assert sorted(cards) == [(node, card) for node in ("n1", "n2") for card in "01"]
