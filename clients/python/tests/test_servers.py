import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3
from daemons import PATIENCE, until

GUNICORN = "gunicorn --bind=fd://{} --workers=3 --preload --no-control-socket "


@pytest.mark.parametrize(
    "server",
    [
        GUNICORN + "application:wsgi",
        GUNICORN + "--threads=8 application:wsgi",
        GUNICORN + "--worker-class=gevent application:wsgi",
        GUNICORN + "--worker-class=uvicorn.workers.UvicornWorker application:asgi",
        "uvicorn --fd={} --workers=2 --no-access-log application:asgi",
    ],
    ids=["gunicorn", "gunicorn threads", "gunicorn gevent", "gunicorn uvicorn", "uvicorn"],
)
def test_workers_of_a_real_server_share_one_quota(server, open_cluster, environment, key, cleanup, tmp_path):
    log = tmp_path / "log"
    with socket.create_server(("127.0.0.1", 0)) as port, log.open("w") as stderr:
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        process = subprocess.Popen(
            [sys.executable, "-m", *server.format(port.fileno()).split()],
            cwd=Path(__file__).parent,
            env=environment | ({"WARM_ASYNC": "1"} if "asgi" in server else {}),
            pass_fds=[port.fileno()],
            stderr=stderr,
        )
    cleanup.callback(lambda: (process.terminate(), process.wait(PATIENCE), print(log.read_text())))
    pool = cleanup.enter_context(ThreadPoolExecutor(16))

    def get(path):
        answer = urllib3.request("GET", url + path, headers={"Connection": "close"}, timeout=PATIENCE, retries=False)
        return answer.data.decode().split()

    until("several workers serve", lambda: len({worker for _, worker in pool.map(get, ["/none/k"] * 16)}) > 1)
    reasons = [reason for reason, _ in pool.map(get, [f"/hundred/{key}", f"/none/{key}"] * 150)]
    assert Counter(reasons[::2]) == {"ok": 100, "limited": 50}
    assert Counter(reasons[1::2]) == {"too_costly": 150}
    assert open_cluster.used("hundred", key) == [100]

    process.terminate()
    process.wait(PATIENCE)
    assert "Traceback" not in log.read_text()
