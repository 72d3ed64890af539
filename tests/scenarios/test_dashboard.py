import re
import socket

import requests

from tests.support.services import free_ports
from tests.support.site import eessi_bot


def get(url, after=None):
    """In a new browser, which has opened the link `after`."""
    with requests.Session() as session:
        session.trust_env = False
        if after:
            session.get(after, timeout=60)
        return session.get(url, timeout=60)


def test_the_dashboard_shows_a_build_on_its_own_port_with_the_bot_or_without(site):
    refused = eessi_bot("dashboard", "--config", site.config_path)
    assert (refused.returncode, "There is no store" in refused.stderr) == (1, True)
    port = free_ports()
    site.configure(dashboard={"port": port})
    url = f"http://127.0.0.1:{port}/"

    comment = site.build(site.open_pr({"work.sh": "echo 'a line of <work>'\n"}))

    assert f"the dashboard is at {url}" in site.log
    assert get(url).status_code == get(f"{url}builds/1/log").status_code == 403
    link = site.run("dashboard").stdout.strip()
    token = link.removeprefix(f"{url}?token=")
    assert f"Job {site.job_id(comment)}" in get(link).text
    assert "a line of &lt;work&gt;" in get(f"{url}builds/1", after=link).text
    assert token not in site.log
    assert 'eessi_bot_builds{state="built"} 1' in get(f"{url}metrics").text
    assert get(f"{site.url}builds/1").status_code == get(f"{url}healthz", link).status_code == 404

    site.stop()
    with socket.create_server(("127.0.0.1", port)):
        not_ours = site.run("dashboard")
    assert (not_ours.stdout, "cannot listen" in not_ours.stderr) == ("", True)
    site.spawn("dashboard", "--port", 0)
    site.wait_until(lambda: token in site.log, "the link")
    (alone,) = re.findall(r"http://\S+token=\w+", site.log)
    assert f"Job {site.job_id(comment)}" in get(alone).text
