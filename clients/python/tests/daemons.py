"""Real daemons on loopback, and a relay that spoils their answers."""

import re
import signal
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import trustme

CHECK_TOKEN = "the-token-for-checks"
PATIENCE = 60


def until(what, condition):
    """Poll for a true value, and give it."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out until {what}"
        time.sleep(0.01)
    return value


class Daemon:
    def __init__(self, binary, config, log, join, http):
        self.log = log
        listeners = ["--bind=127.0.0.1:0", "--admin=127.0.0.1:0", f"--http={http}"]
        command = [binary, "serve", "--config", config, "--grpc=off", *listeners, *(f"--join={a}" for a in join)]
        with log.open("w") as stderr:
            self.process = subprocess.Popen(command, stderr=stderr, env={})

    def await_serving(self):
        def addresses():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"gossip=(\S+) .* http=(\S+) .* admin=(\S+)\n", self.log.read_text())

        self.gossip, http, admin = until("the daemon serves", addresses).groups()
        self.url, self.admin = f"https://{http}", f"http://{admin}"

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


class Cluster:
    """Daemons whose http listeners need TLS, a client certificate and the check token."""

    def __init__(self, binary, directory, policies, client_certificates=True):
        self._binary, self._directory, self._started = binary, directory, []
        self._admin = httpx.Client(trust_env=False, timeout=PATIENCE)
        self.authority, self.authority_file = trustme.CA(), directory / "ca.pem"
        self.authority.cert_pem.write_to_path(self.authority_file)
        self.authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(directory / "own.pem")
        self.tls = ssl.create_default_context(cafile=self.authority_file)
        self.authority.issue_cert("client").configure_cert(self.tls)
        client_ca = "ca.pem" if client_certificates else ""
        (directory / "token").write_text(CHECK_TOKEN)
        (directory / "secrets").write_text("the-secret-of-the-cluster")
        (directory / "ringfence.yaml").write_text(
            "cluster: {secrets_file: secrets}\n"
            "check_token_file: token\n"
            f"tls: {{cert_file: own.pem, key_file: own.pem, client_ca_file: '{client_ca}', admin: off}}\n" + policies
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for daemon in self._started:
            daemon.stop()
        self._admin.close()

    @property
    def living(self):
        return [daemon for daemon in self._started if daemon.process.poll() is None]

    @property
    def urls(self):
        return [daemon.url for daemon in self.living]

    def start(self, http="127.0.0.1:0"):
        """Add a daemon, and wait until every living one knows it."""
        log, join = self._directory / f"daemon{len(self._started)}.log", [daemon.gossip for daemon in self.living]
        daemon = Daemon(self._binary, self._directory / "ringfence.yaml", log, join, http)
        self._started.append(daemon)
        daemon.await_serving()
        for other in self.living:
            until("the daemon is known", lambda other=other: daemon.gossip in self.members(other))
        return daemon

    def members(self, daemon):
        return [member["addr"] for member in self._admin.get(daemon.admin + "/v1/members").json()["members"]]

    def status(self, policy, key, field="key"):
        query = {"policy": policy, field: key}
        return self._admin.get(self.living[0].admin + "/v1/status", params=query).raise_for_status().json()

    def used(self, policy, key, field="key"):
        """Give the usage of each of the policy's limits."""
        return [usage["used"] for usage in self.status(policy, key, field)["usage"]]


class Relay(ThreadingHTTPServer):
    """Passes each request on to a daemon, by way of `handle(path, body, forward)`.

    That gives a status and a body to answer with, or None to hang up.
    """

    request_queue_size = 1024

    def __init__(self, cluster, handle):
        self.ids = []  # Each request's idempotency key, and its scope.
        super().__init__(("127.0.0.1", 0), RelayHandler)
        self.handle, self.url = handle, f"http://127.0.0.1:{self.server_port}"
        self.admin = cluster.living[0].admin  # Every GET is an operator's.
        self.daemon = httpx.Client(base_url=cluster.urls[0], verify=cluster.tls, trust_env=False, timeout=PATIENCE)
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        self.daemon.close()


class RelayHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        def forward(body):
            headers = {name: value for name, value in self.headers.items() if name.startswith(("Auth", "Idem"))}
            url = (self.server.admin if self.command == "GET" else "") + self.path
            response = self.server.daemon.request(self.command, url, content=body, headers=headers)
            return response.status_code, response.content

        self.server.ids.append((self.headers["Idempotency-Key"], self.headers["Idempotency-Scope"]))
        if answer := self.server.handle(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)), forward):
            with suppress(ConnectionError):  # The client may have gone.
                self.send_response(answer[0])
                self.end_headers()
                self.wfile.write(answer[1])

    do_GET = do_POST

    def log_message(self, *arguments):
        pass
