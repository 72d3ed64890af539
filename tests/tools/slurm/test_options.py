import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.paths import PROJECT
from tools.common.errors import BotError
from tools.common.units import GIB
from tools.slurm import option_table as table
from tools.slurm.options import (
    Option,
    Requested,
    adopt,
    as_text,
    check_untrusted,
    merge,
    parse_options,
    requested,
    value_of,
)

REFUSED = sorted(name for names in table.REFUSED.values() for name in names)
DOCS = PROJECT / "docs" / "resources.md"


def parse(text):
    return parse_options(text, "the hook")


def arguments(options):
    return [option.argument for option in options]


@pytest.mark.parametrize("text", ["-p genoa", "-pgenoa", "--partition genoa", "--part=genoa"])
def test_every_spelling_gives_the_same_option(text):
    assert parse(text) == [Option("partition", "genoa", "the hook", text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("-sOn4", ["--oversubscribe", "--overcommit", "--ntasks=4"]),
        ("--exclusive --nice=5 -koff", ["--exclusive", "--nice=5", "--no-kill=off"]),
        ("--mem 1G\n--time 5", ["--mem=1G", "--time=5"]),
        ("--tasks-per-node=2", ["--ntasks-per-node=2"]),
        ("--comment '$(id); #x' -C a\\&b", ["--comment=$(id); #x", "--constraint=a&b"]),
        ("--comment --wrap=id", ["--comment=--wrap=id"]),
        ("--comment=", ["--comment="]),
        ("--plugin-image a.sqsh --x11 -n1", ["--plugin-image=a.sqsh", "--x11", "--ntasks=1"]),
    ],
)
def test_options_are_read_as_getopt_reads_them(text, expected):
    assert arguments(parse(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-n1 job.sh", "`job.sh` is not an option"),
        ("--exclusive user", "`user` is not an option"),
        ("-- job.sh", "`--` is not an option"),
        ("--=x", "`--` is not an option"),
        ("--x11 : -n1", "heterogeneous"),
        ("--comment 'open", "left open"),
        ("-p", "`-p` needs a value"),
        ("--hold=yes", "`--hold` takes no value"),
        ("--mem-per=1G", "`--mem-per-cpu`, `--mem-per-gpu`"),
        ("-sZ", "no option `-Z`"),
        ("--comment=a\0b", "NUL"),
        pytest.param("-s " * 6000, "longer than", id="long"),
    ],
)
def test_a_mistake_is_named_with_its_source(text, message):
    with pytest.raises(BotError, match=r"^Slurm options from the hook: ") as error:
        parse(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        ("-p a -n1", "--partition=b", "-n1 --partition=b"),
        ("--mem-per-cpu=2G -c4", "--mem=32G", "-c4 --mem=32G"),
        ("", "--mem=1G --mem-per-gpu=2G", "--mem-per-gpu=2G"),
        ("--exclusive", "-s", "-s"),
        ("--threads-per-core=1 -B2", "--hint=multithread", "--hint=multithread"),
        ("--threads-per-core=1", "-B2", "--threads-per-core=1 -B2"),
        ("--mail-type=END", "--mail-type=FAIL", "--mail-type=END --mail-type=FAIL"),
        ("--mount=a --mount=b", "--mount=a", "--mount=b --mount=a"),
        ("--gres=gpu:a100:1", "--gpus-per-node=2", "--gpus-per-node=2"),
        ("--gpus-per-node=2", "--gres=gpu:1,nvme:1", "--gres=gpu:1,nvme:1"),
        ("--gres=gpu:1,nvme:1", "--gpus-per-node=2", "--gres=gpu:1,nvme:1 --gpus-per-node=2"),
        ("--gpus-per-node=2", "--gres=nvme:1", "--gpus-per-node=2 --gres=nvme:1"),
    ],
)
def test_later_options_win(earlier, later, expected):
    assert as_text(merge(parse(earlier), parse(later))) == expected


def test_the_value_of_an_option_is_the_one_in_effect():
    options = parse("-p a -p b --mem=1G --mem-per-cpu=1G")
    assert (value_of(options, "partition"), value_of(options, "mem")) == ("b", None)


@pytest.mark.parametrize("name", REFUSED)
def test_no_spelling_of_a_refused_option_gets_through(name):
    value = "=x" if name in table.NEEDS_VALUE else ""
    prefixes = {name[:length] for length in range(1, len(name) + 1)}
    spellings = [f"--{prefix}{value}" for prefix in prefixes - (table.KNOWN - {name})]
    spellings += [f"-s{letter}{value}" for letter, long in table.SHORT.items() if long == name]
    for text in spellings:
        with pytest.raises(BotError, match=r"refused|ambiguous"):
            check_untrusted(parse(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--wr 'id -u'", "`--wr 'id -u'` from the hook is refused: it changes what the job runs."),
        ("--container-image=x", "is not an option that the bot knows"),
        ("--comment='a\n`b'", "`--comment='a\\n'b'` from the hook is refused: it contains a"),
        ("-x /etc/hosts", "names a file"),
    ],
)
def test_a_refusal_says_what_and_why(text, message):
    with pytest.raises(BotError, match=re.escape(message)):
        check_untrusted(parse(text))


def test_a_hook_answers_only_for_what_it_changed():
    given = parse_options("-p a --export=NONE --x11 -t 5 -c2", "node type")

    options = adopt(given, "--partition=a --export=NONE --x11 -t 10 --mem=32G", "the hook")

    assert [(option.written, option.source) for option in options] == [
        ("-p a", "node type"),
        ("--export=NONE", "node type"),
        ("--x11", "node type"),
        ("-t 10", "the hook"),
        ("--mem=32G", "the hook"),
    ]


@pytest.mark.parametrize("addition", [" --export=ALL", " --export=NONE", " all", "=all", " -D/"])
def test_a_hook_cannot_build_on_a_trusted_option(addition):
    given = parse_options("--export=NONE --x11", "node type")
    with pytest.raises(BotError, match="from the hook is refused"):
        adopt(given, as_text(given) + addition, "the hook")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-p genoa", Requested()),
        ("-c8 --mem=32G -t 1:00:00", Requested(8, 32 * GIB, 3600)),
        ("-N2-4 --ntasks-per-node=3 -c2 --mem=1G", Requested(12, 2 * GIB)),
        ("--mem=9G -n4 --mem-per-cpu=2G", Requested(4, 8 * GIB)),
        ("--mem-per-cpu=2G", Requested(None, 2 * GIB)),
        ("--exclusive --mem-per-cpu=2G", Requested()),
        ("-N2 --gres=gpu:a100:2,nvme:9 --mem-per-gpu=1G", Requested(None, 4 * GIB, None, 4)),
        ("--gres=gpu:a100 --cpus-per-gpu=6", Requested(6, None, None, 1)),
        ("-n3 --gpus-per-task=h100:2", Requested(3, None, None, 6)),
        ("--mem=0 -t 0 -G0", Requested()),
        ("--mem=lots -t soon -c many", Requested()),
    ],
)
def test_what_options_ask_for(text, expected):
    assert requested(parse(text)) == expected


FLAGS = ["-p", "-sc", "-k", "--comment", "--mem", "--nice", "--gres", "--x11", "-N", "--time"]
WORDS = st.builds(
    lambda flag, joint, value: [flag, value] if joint == " " else [flag + joint + value],
    st.sampled_from(FLAGS),
    st.sampled_from([" ", "=", ""]),
    st.text("-=: '\"\\\n#$,1²Gé", max_size=6),
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(WORDS, max_size=4))
def test_any_words_are_an_error_or_survive_a_round_trip(groups):
    try:
        options = parse([word for group in groups for word in group])
    except BotError:
        return
    assert parse(as_text(options)) == options
    assert arguments(parse(arguments(options))) == arguments(options)
    assert adopt(options, as_text(options), "another") == options
    assert requested(merge(options)) == requested(options)


def test_the_tables_name_only_known_options():
    named = {*REFUSED, *table.SHORT.values(), *table.ALIASES.values(), *table.ACCUMULATING}
    assert named.union(*table.RIVALS) <= table.KNOWN


def test_the_docs_list_what_is_refused_and_what_replaces_what():
    replacing, refused = DOCS.read_text().split("### Rejected options")
    rows = re.findall(r"^\| (.+?) \| (`--.+) \|$", refused, re.MULTILINE)
    assert {why: set(re.findall(r"`--(.+?)`", names)) for why, names in rows} == table.REFUSED
    rows = [set(re.findall(r"`--(.+?)`", row)) for row in replacing.splitlines() if row[:1] == "|"]
    assert all(any(rivals <= row for row in rows) for rivals in table.RIVALS)
