import re

from daemons import CHECK_TOKEN, Cluster


def test_the_manuals_example_runs(repository, binary, tmp_path, cleanup, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (repository / "docs/python.md").read_text(), re.DOTALL))
    cluster = cleanup.enter_context(Cluster(binary, tmp_path, blocks["yaml"], client_certificates=False))
    program = re.sub(r"https://ringfence-\d:8080", cluster.start().url, blocks["python"])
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
