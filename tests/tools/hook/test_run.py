import fcntl

import pytest

from tools.git.run import git
from tools.hook.run import HookError, HookResult


def failure(hooks, body=None, **settings):
    with pytest.raises(HookError) as caught:
        hooks.run(body, **settings)
    return caught.value


def add_pytorch(hooks):
    hooks.write(hooks.checkout / "stack.yml", "easyconfigs: [zlib-1.3]")
    for command in (("init",), ("add", "."), ("commit", "-m", "Base")):
        git(*command, cwd=hooks.checkout)
    hooks.write(hooks.checkout / "stack.yml", "easyconfigs: [zlib-1.3, PyTorch-2.1]")


def test_without_a_hook_there_is_no_result(plain):
    assert plain.run(sandbox="required") is None


def test_the_hook_gets_the_job_and_its_prints_stay_apart(hooks):
    result = hooks.run("""
        print('{"options": "é"}')
        os.write(2, b"\\xff")
        return repr(job)
    """)
    output = '{"options": "é"}\n\ufffd'
    assert result == HookResult(repr(hooks.job), output, "repository", hooks.sandbox != "off")


def test_an_existing_hook_works_unchanged(hooks):
    add_pytorch(hooks)
    result = hooks.run("""
        from easybuild.framework.easystack import EasyStackParser
        old = os.path.join(job.working_dir, "old.yml")
        with open(old, "w") as file:
            subprocess.run("git show HEAD:stack.yml", shell=True, cwd=job.working_dir, stdout=file)
        new = os.path.join(job.working_dir, "stack.yml")
        before, after = (set(EasyStackParser.parse(path).ec_opt_tuples) for path in (old, new))
        print(after - before)
        return job.slurm_opts + " --mem=32G"
    """)
    assert (result.options, result.output) == ("-p a --mem=32G", "{('PyTorch-2.1.eb', None)}\n")
    assert (hooks.checkout / "old.yml").exists()
    assert not (hooks.checkout / "__pycache__").exists()


def test_easystack_diff_in_a_hook_follows_the_sites_globs(hooks):
    add_pytorch(hooks)
    hooks.write(hooks.checkout / "other/a.yml", "easyconfigs: [a]")
    body = """
        from eessi_bot import easystack_diff
        return " ".join(easystack_diff(job.working_dir).added)
    """
    assert hooks.run(body).options == "PyTorch-2.1.eb a.eb"
    assert hooks.run(easystack_globs=["other/*"]).options == "a.eb"


def test_the_sites_hook_wins(hooks, tmp_path, monkeypatch):
    hooks.install("return 'repository'")
    hooks.install("return 'path'", tmp_path / "lib")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    assert (hooks.run().options, hooks.run().origin) == ("path", "site")

    hooks.write(hooks.site / "table", "beside")
    hooks.install("return open('table').read()", hooks.site)
    assert hooks.run().options == "beside"


def test_a_hook_may_be_a_package_and_import_its_neighbours(hooks):
    package = hooks.checkout / "det_submit_opts"
    hooks.write(package / "__init__.py", "from .main import det_submit_opts")
    hooks.write(package / "main.py", "from scripts.sizes import det_submit_opts")
    hooks.write(hooks.checkout / "scripts/sizes.py", "det_submit_opts = lambda job: '-c 2'")
    assert hooks.run().options == "-c 2"


def test_the_checkout_shadows_nothing(hooks, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.syspath_prepend(hooks.checkout)
    names = ["json", "csv", "yaml", "easybuild", "tools", "eessi_bot"]
    for name in [*names, "sitecustomize"]:
        hooks.write(hooks.checkout / name / "__init__.py", "print('shadow')")
    result = hooks.run(f"import {', '.join(names)}\nreturn 'fine'")
    assert (result.options, result.output, result.origin) == ("fine", "", "repository")


@pytest.mark.parametrize("place", ["base", "site"])
def test_a_trusted_hook_imports_nothing_from_the_pull_request(hooks, tmp_path, place):
    hooks.install("return 'pull request'")
    hooks.write(hooks.checkout / "helper.py", "")
    hooks.install("import helper", tmp_path / place)
    error = failure(hooks, repository_dir=tmp_path / "base")
    assert "No module named 'helper'" in error.message


def test_a_link_out_of_the_repository_is_refused(plain):
    plain.write(plain.site / "key", "private text")
    (plain.checkout / "det_submit_opts.py").symlink_to(plain.site / "key")
    assert "leads out of the repository" in failure(plain).message


def test_the_environment_holds_no_secrets(hooks, monkeypatch):
    monkeypatch.setenv("GITHUB_APP_SECRET_TOKEN", "sesame")
    monkeypatch.setenv("ANY_OTHER_NAME", "sesame")
    variables = hooks.run("return repr(os.environ)").options
    assert "'PATH'" in variables
    assert "sesame" not in variables


def test_an_exception_is_reported_with_the_hooks_frames_and_output(hooks):
    error = failure(hooks, "import json\nprint('so far')\njson.loads('')")
    assert error.message == (
        "The repository's hook `det_submit_opts` raised "
        "`JSONDecodeError: Expecting value: line 1 column 1 (char 0)`."
    )
    assert error.detail == "det_submit_opts.py:5: json.loads('')\n\nIts last output:\nso far"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent", "could not be imported: `ModuleNotFoundError"),
        ("def (", "could not be imported: `SyntaxError"),
        ("det_submit_opts = 1", "has no function `det_submit_opts`"),
    ],
)
def test_a_module_that_cannot_be_used(plain, source, cause):
    plain.write(plain.checkout / "det_submit_opts.py", source)
    assert cause in failure(plain).message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("pass", "returned `None` instead of a string"),
        ("return ['-c', '2']", "returned a value of type `list`"),
        ("return 'x' * 100_000", "returned more than 16,384 characters"),
        ("sys.exit(0)", "called `exit(0)`"),
        ("os._exit(3)", "exited with status 3"),
        ("os.abort()", "was killed by SIGABRT"),
        ("input()", "EOFError"),
        ("bytearray(3 * 2**30)", "needed more than 2 GiB of memory"),
        ("while True: print('x' * 999)", "printed more than 1 MiB"),
    ],
)
def test_a_hook_that_gives_no_options(hooks, body, cause):
    error = failure(hooks, body)
    assert cause in error.message
    assert len(error.detail) < 2500


def test_a_slow_hook_is_stopped(hooks):
    assert "did not finish within 0.3 s" in failure(hooks, "time.sleep(999)", timeout_s=0.3).message


@pytest.mark.parametrize("end", ["return ''", "while True: print('x' * 999)"])
def test_no_process_outlives_the_hook(hooks, end):
    hooks.install(f"""
        import fcntl, threading
        threading.Thread(target=time.sleep, args=[60]).start()
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run("sleep 60 &", shell=True, stdout=lock, start_new_session=True)
        {end}
    """)
    if end.startswith("return"):
        hooks.run()
    else:
        failure(hooks)
    with (hooks.checkout / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while `sleep` holds it
