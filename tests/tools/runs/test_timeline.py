from tools.runs import timeline
from tools.runs.results import Result
from tools.runs.task_list import Task


def result(number, node, start, end, state="succeeded"):
    task = Task(number, ["true"], parameters={"sub": f"${number}^"})
    return Result(task, state, node=node, start=100 + start, end=100 + end)


def test_a_few_tasks_are_named_in_lanes_by_node():
    results = [result(1, "n10", 0, 5), result(2, "n9", 0, 4), result(3, "n9", 4, 9, "failed")]
    results += [result(4, "n9", 1, 8), Result(Task(5), "unfinished")]

    axes = timeline.figure(results, "A run").axes[0]

    assert [label.get_text() for label in axes.get_yticklabels()] == ["n9", "n10"]
    lanes = {text.get_text(): text.get_position()[1] for text in axes.texts}
    assert lanes == {"2: sub=$2^": 0, "3: sub=$3^": 0, "4: sub=$4^": 1, "1: sub=$1^": 2}
    assert timeline.png(results, "A run").startswith(b"\x89PNG")


def test_one_failure_among_a_thousand_is_marked():
    results = [
        result(n, f"n{n % 2}", n // 8, n // 8 + 1, "failed" if n == 500 else "succeeded")
        for n in range(1000)
    ]

    figure = timeline.figure(results, "A run")

    assert [
        list(line.get_xdata()) for line in figure.axes[0].lines if line.get_marker() == "X"
    ] == [[63]]
    assert not figure.axes[0].texts
    assert figure.get_figheight() < 6


def test_very_many_tasks_are_drawn_as_few_shapes():
    results = [
        result(n, "n1", n // 4, n // 4 + 0.9, "failed" if n == 9999 else "succeeded")
        for n in range(20_000)
    ]

    axes = timeline.figure(results, "A run").axes[0]

    assert [len(each.get_paths()) for each in axes.collections] == [4, 1]
    assert [each.get_text() for each in axes.get_legend().texts] == ["19999 succeeded", "1 failed"]
    assert timeline.png(results, "A run").startswith(b"\x89PNG")
