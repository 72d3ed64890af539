import pytest

from tools.common.errors import BotError
from tools.runs.mistakes import likely_mistakes, refuse_quoted_command
from tools.runs.parameters import Batch
from tools.runs.task_list import from_command


@pytest.fixture(autouse=True)
def _in_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def words(command, **batch):
    return [" ".join(task.argv) for task in from_command(command.split(), Batch(**batch))]


@pytest.mark.parametrize(
    ("written", "values"),
    [("1..3", "1 2 3"), ("08..10", "08 09 10"), ("0..10..5", "0 5 10"), ("1..-1", "1 0 -1")],
)
def test_a_range(written, values):
    assert words("{p[n]}", range=[f"n={written}"]) == values.split()


def test_globs_files_and_lists_combine(tmp_path):
    for name in "b, c.nii", "-a.nii", "other.txt":
        (tmp_path / name).touch()
    (tmp_path / "ids").write_bytes("\ufeff# Subjects\r\n Zoë \r\n\r\n007".encode())

    found = words("{p[x]} {p[f]} {p[s]}", parameter=["x=1"], glob=["f=*.nii"], file=["s=ids"])

    assert found == ["1 ./-a.nii Zoë", "1 ./-a.nii 007", "1 b, c.nii Zoë", "1 b, c.nii 007"]


@pytest.mark.parametrize(
    "content",
    [
        'sub,site,note\n01,"Köln, Ost",\n02,Gent,late\n'.encode(),
        "Subjects of 2026\r\n;;\r\nSub; Site;;\r\n01;Köln, Ost;;\r\n;;\r\n02;Gent".encode("cp1252"),
        "sep=\t\nsite\tSUB\nKöln, Ost\t01\nGent\t02\n".encode("utf-16"),
    ],
)
def test_a_tables_rows_stay_together_however_it_was_saved(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert words("{p[sub]} {p[site]}", table=["t.csv"]) == ["01 Köln, Ost", "02 Gent"]


@pytest.mark.parametrize(
    ("batch", "content", "said"),
    [
        ({"range": ["n=1-4"]}, "", "`1-4` is not a range"),
        ({"range": ["n=1..999999999999"]}, "", "a run takes 100,000"),
        ({"glob": ["n=*.nii"]}, "", "No file matches"),
        ({"file": ["n=f"]}, "\n\n", "has no value"),
        ({"file": ["n=gone"]}, "", "can't be read"),
        ({"table": ["f"]}, "n,m\n1,2\n1,2,3\n", "Line 3 of `f` has 3 values"),
        ({"table": ["f"]}, "n,m\n,2\n", "Line 2 of `f` has no value for `n`"),
        ({"table": ["f"]}, "n,m\n", "only one row"),
        ({"table": ["f"]}, "n,m\nn,m\n", "only one row"),
        ({"table": ["f"]}, 'n,m\n1,"a\n2,b\n', "Line 2 of `f` can't be read"),
        ({"table": ["f"]}, "x,y\n1,n\n2,z\n", "no parameter has that name"),
        ({"table": ["f"]}, "1,2\n3,4\n", "no parameter has that name"),
        ({"table": ["f"], "range": ["n=1..2"]}, "n\n1\n", "given twice"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, batch, content, said):
    (tmp_path / "f").write_text(content)
    with pytest.raises(BotError, match=said):
        words("{p[n]}", **batch)


@pytest.mark.parametrize(
    ("command", "values", "said"),
    [
        ("echo {p[n]}", "1-4", ["`--batch-range n=1..4`"]),
        ("echo {p[n]}", "*.out", ["`--batch-glob n='*.out'`"]),
        ("echo {p[m]:02}", "1,2", ["`{p[m]:02}` is not replaced", "does not use `{p[n]}`"]),
        ("awk {print} {p[n]}", "2026-01,2026-01-31,a-b", []),
    ],
)
def test_likely_mistakes(command, values, said):
    batch = Batch(parameter=[f"n={values}"])
    notes = list(likely_mistakes(command.split(), batch, from_command(command.split(), batch)[0]))
    assert len(notes) == len(said) and all(map(str.__contains__, notes, said))


@pytest.mark.parametrize("word", ["out-{p[n]:02}", "{ p[n] }", "{p[n]!r}"])
def test_a_parameter_that_would_not_be_replaced_is_an_error(word):
    with pytest.raises(BotError, match="would not be replaced"):
        from_command(["cp", "{p[n]}", word], Batch(parameter=["n=1,2"]))


def test_a_quoted_command_is_told_from_a_program_with_a_space(tmp_path):
    for name in "my job.sh", "job.sh":
        (tmp_path / name).touch(0o755)
    refuse_quoted_command(["./my job.sh"])
    for command in "echo {p[n]} >out/a", "./job.sh 1", "cd data/x && make":
        with pytest.raises(BotError, match="one pair of quotes"):
            refuse_quoted_command([command])
