import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.comments.commands import Arguments, Platform, find_commands, parse_arguments
from tools.common.errors import BotError
from tools.common.patterns import all_match


def arguments(text):
    (line,) = find_commands(f"bot: build {text}")
    return parse_arguments(line)


def test_commands_are_found_amid_prose_but_not_in_fences_quotes_or_hidden_text():
    body = (
        "\ufeffbot:help\r\nPlease run bot: build\r\n\r\n```\r\nbot: build one\r\n```\r\n"
        "> bot: build two\r\n\r\n  bot:   status\u00a0 last_build \r\nBot: build three\r\n\r\n"
        "<!--\r\nbot: build four\r\n-->\r\n- a list\r\n  ~~~\r\n  bot: build five\r\n  ~~~\r\n"
        "bot: cancel\r\n````\r\n```\r\nbot: build six"
    )

    assert [(line.number, str(line)) for line in find_commands(body)] == [
        (1, "bot: help"),
        (9, "bot: status last_build"),
        (19, "bot: cancel"),
    ]


def test_names_shorten_repeat_and_come_in_any_order():
    text = (
        "please inst:aws for:arch=x86_64/amd/zen2,accel=nvidia/cc80+nvidia/cc90 rep:2025 "
        "on:architecture=zen{1,2} repository:soft export:A=b:c job_env_vars:D=e job:7 "
        "submit_args:--time=1:00 acc:cc80 com:ABCDEF0 prof:off"
    )

    assert arguments(text) == Arguments(
        build_for=Platform("x86_64/amd/zen2", "nvidia/cc80+nvidia/cc90"),
        build_on=Platform("zen{1,2}"),
        accelerator=["cc80"],
        repository=["2025", "soft"],
        instance=["aws"],
        exportvariable=["A=b:c", "D=e"],
        submit_args=["--time=1:00"],
        jobid=["7"],
        commit="abcdef0",
        profile=False,
        plain_words=["please"],
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("re:x", "`re:` is not an argument"),
        ("repsitory:x", "did you mean `repository`"),
        ("Repo:x", "did you mean `repo`"),
        ("job_env:A=b", "is not an argument"),
        ("repo:", "has no value"),
        ("repo:a,arch:b", "second colon"),
        ("for:x86_64", "Write `for:arch=A`"),
        ("for:accel=nvidia/cc80", "names no architecture"),
        ("for:arch=a for:arch=b", "twice"),
        ("for:arch=../../etc", "can't be the target's"),
        ("for:arch=/etc", "can't be the target's"),
        ("for:arch=a,accel=$(id)", "can't be the target's"),
        ("for:arch=a=b", "can't be the target's"),
        ("for:arch=" + "a" * 101, "can't be the target's"),
        ("commit:--help", "not a commit id"),
        ("profile:maybe", "`profile:on` or `profile:off`"),
        ("x" * 2000, "longer than 2000"),
    ],
)
def test_a_bad_argument_is_explained(text, said):
    with pytest.raises(BotError) as refusal:
        arguments(text)

    assert said in str(refusal.value)


@given(st.lists(st.sampled_from([*" :=,/\n`>", "bot:", "for", "on", "arch", "repo", "x"])))
def test_any_comment_gives_arguments_or_an_explanation(pieces):
    for line in find_commands("bot: build " + "".join(pieces)):
        try:
            assert isinstance(parse_arguments(line), Arguments)
        except BotError as error:
            assert error.hint


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("(.|.)*(.|.)*(.|.)*\\1\\2\\3\\d", "too costly"),
        ("((a{999}){999}){999}", "too costly"),
        ("a" * 201, "too costly"),
        ("zen(", "not a regular expression"),
    ],
)
def test_a_patterns_cost_is_bounded(pattern, said):
    with pytest.raises(BotError, match=said):
        all_match([pattern], "a" * 60)
