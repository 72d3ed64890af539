import json

import pytest

from eessi_bot import BotError
from eessi_bot.commands.easystack_diff import easystack_diff
from eessi_bot.terminal.records import Format, print_records


def test_each_format(repo, capsys):
    repo.commit({"a.yml": "easyconfigs: [old]"})
    easystack_diff(repo.path)
    assert capsys.readouterr().out == "No easyconfig differs from HEAD.\n"

    repo.commit({"a.yml": "easyconfigs: [new]"})
    printed = {}
    for format in Format:
        easystack_diff(repo.path, base="HEAD~", format=format)
        printed[format] = capsys.readouterr().out
    assert printed["json"] == '{"added": ["new.eb"], "removed": ["old.eb"], "changed": []}\n'
    assert printed["csv"] == "change,easyconfig\nadded,new.eb\nremoved,old.eb\n"
    assert printed["table"].split()[-4:] == ["added", "new.eb", "removed", "old.eb"]


def test_a_broken_easystack_is_an_error_and_nothing_is_printed(repo, capsys):
    repo.commit({})
    repo.write({"a.yml": "easyconfigs:\n- a --rebuild\n"})
    with pytest.raises(BotError, match=r"a\.yml:2: the name `a --rebuild` contains whitespace"):
        easystack_diff(repo.path, format=Format.JSON)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("records", "expected"),
    [([], []), ([{"a": float("nan"), "b": 1}, {"a": "x"}], [{"a": None}, {"a": "x"}])],
)
def test_json_records_are_valid_json(capsys, records, expected):
    print_records(iter(records), ["a"], Format.JSON)
    assert json.loads(capsys.readouterr().out) == expected


def test_csv_holds_no_formula_and_keeps_numbers(capsys):
    print_records([{"a": "=1+1", "b": -2, "c": None, "d": "x,y"}], "abcd", Format.CSV)
    assert capsys.readouterr().out == 'a,b,c,d\n\'=1+1,-2,,"x,y"\n'


def test_a_table_shows_text_as_it_is_and_in_full(capsys):
    text = "[bold]:smile:[/x]" + "y" * 200
    print_records([{"a": text + "\x1b[2J"}], ["a"], Format.TABLE)
    assert f"{text} [2J" in capsys.readouterr().out
