import re

from tests.support.site import NEVER_STARTS


def foreign(arch, *rows, accelerator="", commit=""):
    accelerator = accelerator and f"&nbsp;and accelerator `{accelerator}`"
    lines = [
        "New job on instance `elsewhere` for repository `2025`",
        "Building on: `neoverse_v1`",
        f"Building for: `{arch}`{accelerator}",
        "Job dir: `/jobs/pr_1/9`",
        *([f"Commit SHA: `{commit}`"] if commit else []),
        "|date|job status|comment|",
        "|----------|----------|------------------------|",
        "|Aug 25 09:00:00 UTC 2025|submitted|job id `9`|",
        *rows,
    ]
    return "\r\n".join(lines)


def table(reply):
    rows = [line.strip("|").split("|") for line in reply.splitlines() if line.startswith("|")]
    return [dict(zip(rows[0], row, strict=True)) for row in rows[2:]]


def test_status_lists_all_instances_builds_and_what_the_head_lacks(site):
    pr = site.open_pr()
    assert "**Missing**: never tried<br>`x86_64/amd/zen4`" in site.reply_to(pr, "bot: status")
    built = site.build(pr, "bot: build profile:off")
    assert site.reply_to(pr, "bot: status").startswith("### ✅ 1 of 1 target built")

    earlier, head = pr.head_sha, pr.push({"notes.txt": "More.\n"})
    # Our own builds don't depend on the templates, or on being on the first page of comments.
    site.configure(
        buildenv={"slurm_params": NEVER_STARTS},
        submitted_job_comments={"new_job_instance_repo": "Changed words for {repo_id}"},
    )
    site.say(pr, "bot: build")
    site.github.webhook_url = None
    for _ in range(100):
        pr.comment("Discussion.", by="contributor")
    failure = "|Aug 25 10:00:00 UTC 2025|finished|FAILURE: no SUCCESS message|"
    success = "|Aug 25 11:00:00 UTC 2025|finished|SUCCESS|"
    running = "|Aug 25 12:00:00 UTC 2025|running|job `9` is running|"
    tested = "|Aug 25 11:00:00 UTC 2025|test result|FAILURE|"
    for body in (
        foreign("aarch64/a", failure),
        foreign("aarch64/a", success, tested, commit=head),
        foreign("aarch64/a", running),
        foreign("aarch64/b", success, accelerator="nvidia/cc90"),
    ):
        pr.comment(body, by="other[bot]", is_bot=True)
    pr.comment(foreign("forged", success, commit=head), by="contributor")
    site.github.webhook_url = site.url

    reply = site.reply_to(pr, "bot: status")

    rows = table(reply)
    assert list(rows[0]) == ["on", "for", "repo", "result", "commit SHA", "date", "status", "url"]
    assert [(row["for"], row["result"], row["commit SHA"], row["status"]) for row in rows] == [
        ("`aarch64/a`", "❌ FAILURE", "", "finished"),
        ("`aarch64/a`", "❌ SUCCESS, but the tests failed", f"`{head[:8]}`", "finished"),
        ("`aarch64/b`, `nvidia/cc90`", "✅ SUCCESS", "", "finished"),
        ("`aarch64/a`", "", "", "running"),
        ("`x86_64/amd/zen4`", "✅ SUCCESS", f"`{earlier[:8]}`", "finished"),
        ("`x86_64/amd/zen4`", "", f"`{head[:8]}`", "queued"),
    ]
    assert rows[0]["date"] == "Aug 25 10:00:00 UTC 2025"
    assert re.fullmatch(rf"\[comment\]\(\S+{built.id}\)", rows[4]["url"])
    assert re.findall(r"\*\*(.*?)\*\*.*?<br>\[`(.*?)`", reply) == [
        ("Built, but the tests failed", "aarch64/a 2025"),
        ("Under way", "x86_64/amd/zen4 default"),
        ("Outdated", "aarch64/b nvidia/cc90 2025"),
    ]
    assert table(site.reply_to(pr, "bot: status last_build")) == [rows[1], rows[2], rows[4]]
