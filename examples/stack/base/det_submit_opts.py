from eessi_bot import easystack_diff


def det_submit_opts(job):
    if any(name.startswith("KmerIndex-") for name in easystack_diff(job.working_dir).added):
        return job.slurm_opts + " --mem=1G"
    return job.slurm_opts
