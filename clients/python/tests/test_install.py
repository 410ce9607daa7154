import shutil
import subprocess
import sys

import pytest
from daemons import CHECK_TOKEN

PROGRAM = """
import importlib.resources, ssl, sys
import ringfence

assert ringfence.__file__.startswith(sys.prefix)
assert importlib.resources.files(ringfence).joinpath("py.typed").is_file()
url, token, pem, key = sys.argv[1:]
tls = ssl.create_default_context(cafile=pem)
tls.load_cert_chain(pem)
with ringfence.Client(url, on_failure="deny", token=token, tls=tls, timeout=60) as client:
    print(client.check("api", key).remaining)
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("source", ["{}/clients/python", "git+file://{}#subdirectory=clients/python"])
def test_pip_installs_a_client_that_works(repository, cluster, tmp_path, key, source):
    # A repository of its own has the files as they are now, committed or not.
    clone, python, pem = tmp_path / "clone", tmp_path / "env/bin/python", tmp_path / "client.pem"
    shutil.copytree(repository / "clients/python", clone / "clients/python", ignore=shutil.ignore_patterns(".*"))
    shutil.copy(repository / ".gitignore", clone)
    git = ("git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Add the client"]):
        run(*git, *arguments)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", source.format(clone))

    cluster.authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(pem)
    cluster.authority.cert_pem.write_to_path(pem, append=True)
    assert run(python, "-I", "-c", PROGRAM, cluster.urls[0], CHECK_TOKEN, pem, key) == "9\n"
