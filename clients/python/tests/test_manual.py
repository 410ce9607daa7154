import re

from daemons import CHECK_TOKEN, Cluster


def test_the_manuals_examples_run(repository, binary, tmp_path, cleanup, monkeypatch):
    manual = (repository / "docs/python.md").read_text()
    policies, gateway, billing = re.findall(r"```(?:yaml|python)\n(.*?)```", manual, re.DOTALL)
    cluster = cleanup.enter_context(Cluster(binary, tmp_path, policies, client_certificates=False))
    daemon = cluster.start()
    program = re.sub(r"https://ringfence-\d:8080", daemon.url, gateway)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RINGFENCE_CHECK_TOKEN", CHECK_TOKEN)
    names = {"call_the_model": lambda: 1500}
    exec(program, names)
    names["limits"].close()
    assert [cluster.used(*key) for key in (("tenant", "acme"), ("key", "k1"), ("running", "acme"))] == [
        [1500],
        [1500],
        [0],
    ]
    exec(billing.replace("http://127.0.0.1:9090", daemon.admin), names)
    assert (names["balance"], names["owed"]) == (50_000, {})
