import re

import requests

from tests.support.services import free_ports
from tests.support.site import eessi_bot


def get(url):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=60)


def test_the_dashboard_shows_a_build_on_its_own_port_with_the_bot_or_without(site):
    refused = eessi_bot("dashboard", "--config", site.config_path)
    assert (refused.returncode, "There is no store" in refused.stderr) == (1, True)
    port = free_ports()
    site.configure(dashboard={"port": port})
    url = f"http://127.0.0.1:{port}/"

    comment = site.build(site.open_pr({"work.sh": "echo 'a line of <work>'\n"}))

    assert f"the dashboard is at {url}" in site.log
    assert f"Job {site.job_id(comment)}" in get(url).text
    assert "a line of &lt;work&gt;" in get(f"{url}builds/1").text
    assert 'eessi_bot_builds{state="finished"} 1' in get(f"{url}metrics").text
    assert get(f"{site.url}builds/1").status_code == get(f"{url}healthz").status_code == 404

    site.stop()
    site.spawn("dashboard", "--port", 0)
    site.wait_until(lambda: site.log.count("the dashboard is at") == 2, "the dashboard")
    alone = re.findall(r"the dashboard is at (http://127.0.0.1:\d+/)", site.log)[1]
    assert f"Job {site.job_id(comment)}" in get(alone).text
