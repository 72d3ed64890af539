"""A build needs no pull request."""

from dataclasses import replace

from tools.model import BranchRef, Build, Job
from tools.store.overview import Filter, Overview


def test_a_branch_is_built_beside_a_pull_request_and_nothing_is_posted_for_it(graph):
    graph.survey({"App": []})
    graph.finish("App")
    posted, asked = (graph.comments, dict(graph.statuses)), graph.build
    origin = BranchRef(asked.origin.repo, "release/2025")
    directory = (
        graph.config.buildenv.jobs_base_dir / "2026.12" / origin.directory_name / "event_1/run"
    )
    build = Build(origin, "admin", asked.target, directory, asked.source, change=asked.change)

    graph.store.builds.add(build, Job(directory))
    graph.go()
    graph.write_survey({"App": []}, graph.store.builds.get(build.id))
    graph.end(graph.live[""])
    graph.go()
    graph.finish("App")

    (done,) = graph.store.builds.of(origin)
    assert done.result(require_tests=True) == "built"
    assert done.staging.directory.parent.name == "branch_release%2F2025"
    assert [each.name for each in sorted(directory.parents[1].glob("[0-9]*"))] == ["3", "4"]
    assert (graph.comments, graph.statuses) == posted and len(graph.builds) == 1
    assert graph.store.builds.of(replace(origin, branch="main")) == []
    with Overview(graph.store.directory) as store:
        assert store.search(Filter(text="@release"), 9) == [done]
