from tools.git.run import git_text


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "-q")

    def git(self, *args):
        return git_text(*args, cwd=self.path)

    def write(self, files):
        """None deletes a file."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if content is not None:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")


def easyconfig(name, *needs, toolchain="SYSTEM", more=""):
    """Of version 1. `needs` are names, of version 1 too, or dependencies written out."""
    dependencies = ", ".join(each if each[0] == "(" else f"({each!r}, '1')" for each in needs)
    return (
        f"name = {name!r}\nversion = '1'\nhomepage = 'h'\ndescription = 'd'\n"
        f"toolchain = {toolchain}\ndependencies = [{dependencies}]\n{more}\n"
    )


def collection(directory, **needs):
    """A robot path with `NAME-1.eb` for each keyword, whose value lists what it needs."""
    for name, its in needs.items():
        (directory / name).mkdir(parents=True)
        (directory / name / f"{name}-1.eb").write_text(easyconfig(name, *its.split()))
    return directory


def stack(*entries):
    return f"easyconfigs: [{', '.join(entries)}]\n"
