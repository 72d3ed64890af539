from tests.support.images import Registry, make_image, make_sif, runtime_environment
from tests.support.site import node_types

WORK = """
cat /etc/which /data/file >"{shared}/seen"
echo "$COLOUR $SLURM_JOB_ID $TMPDIR" >variables
for image in {cache}/images/*/sha256-*.sif; do [[ -r $image && ! -w $image ]] || exit; done
echo "== processing EasyBuild easyconfig /easyconfigs/inner-1.0.eb"
echo "== building..."
printf -v ballast '%60000000s' ''
until grep -Eq '^sample \\S+ \\S+ \\S+ ([6-9][0-9]{{7}}|[0-9]{{9}})' _bot_job*.profile.txt ||
  ((SECONDS > 60)); do sleep 0.2; done
echo "== COMPLETED: Installation ended successfully"
"""


def test_a_build_runs_in_its_node_types_container_and_is_profiled(site, tmp_path):
    runtime = runtime_environment(tmp_path)
    image, data = tmp_path / "image", tmp_path / "data"
    cache = site.jobs_dir / ".containers"
    make_image(image, "bash", "sh", "env", "cat", "grep", "mkdir", "mktemp", "sleep", "touch")
    (image / "etc/which").write_text("inside\n")
    sif = make_sif(image, runtime)
    data.mkdir()
    (data / "file").write_text("data\n")
    (tmp_path / "site.sh").write_text(f"PATH=$PATH:{runtime.pop('PATH')}\n")
    # Apptainer's own binds would hide a missing one of ours.
    site.env |= {**runtime, "APPTAINER_NO_MOUNT": "tmp,home,cwd", "APPTAINER_BIND": str(cache)}
    site.configure(
        buildenv={
            "site_config_script": tmp_path / "site.sh",
            "shared_fs_path": tmp_path / "shared",
            "local_tmp": tmp_path / "scratch/$SLURM_JOB_ID",
            "allowed_exportvars": '["COLOUR=red"]',
        },
        profiling={"mode": "sampler", "interval": 0.2},
    )
    with Registry() as registry:
        uri = registry.put("image.sif", sif.read_bytes())
        node = {"cpu_subdir": "x86_64/amd/zen4", "slurm_params": "-p build --mem=400M"}
        node |= {"container": uri, "container_binds": [f"{data}:/data:ro"]}
        site.configure(architecturetargets=node_types(zen4=node))
        pr = site.open_pr({"work.sh": WORK.format(shared=tmp_path / "shared", cache=cache)})

        comment = site.build(pr, "bot: build exportvariable:COLOUR=red")

    assert "✅ **Built**" in comment.body
    assert (tmp_path / "shared/seen").read_text() == "inside\ndata\n"
    job_id = site.job_id(comment)
    variables = (site.job_dir(comment) / "variables").read_text()
    assert variables.startswith(f"red {job_id} {tmp_path}/scratch/{job_id}/eessi_job.")
    assert list(cache.glob("images/*/sha256-*.sif"))

    (samples,) = site.job_dir(comment).glob("_bot_job*.profile.txt")
    rows = [line.split() for line in samples.read_text().splitlines()]
    assert max(int(row[4]) for row in rows if row[0] == "sample") > 60e6
    marks = [row[2] for row in rows if row[0] in ("easyconfig", "step", "end")]
    assert marks == ["inner-1.0.eb", "building", "completed"]


def test_the_comment_says_why_the_container_did_not_start(site, tmp_path):
    site.env |= runtime_environment(tmp_path)
    node = {"cpu_subdir": "x86_64/amd/zen4", "slurm_params": "-p build", "container": "/absent.sif"}
    site.configure(architecturetargets=node_types(zen4=node))

    comment = site.build(site.open_pr())

    assert "the container did not start" in comment.body
    assert "cannot read the image /absent.sif" in comment.body
    assert "an admin must fix" in comment.body
