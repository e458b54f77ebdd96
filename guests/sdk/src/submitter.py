"""Submits one job to Ray, prints its log, and exits 0 once the job has ended in any way. Runs on Python 3.8."""

from __future__ import annotations

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any, BinaryIO
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import Request, getproxies, proxy_bypass, urlopen

ENV = os.environ
ADDRESS = "http://" + ENV["RAY_DASHBOARD_ADDRESS"]
JOB = ENV["RAY_JOB_SUBMISSION_ID"]
LOG_FILE = f"job-driver-{JOB}.log"
OWNER = "rayprism.dev/rayjob-uid"
DOLLAR = chr(36)  # Kubernetes would expand the sign itself in this text.
PATIENCE = 300  # Seconds, as long as the operator waits for a silent dashboard.
BLOCK = 1 << 16  # Bytes, as many as Ray reads of a log at a time.
SURELY_KEPT = 1 << 20  # Bytes of a log. The kubelet drops the start of one that grows past 10 MiB.
NO_ANSWER = (OSError, HTTPException)
HEADERS: dict[str, str] = {}


def say(text: str) -> None:
    """Not to stderr, which the container runtime could splice into the middle of the job's log."""
    print(text, flush=True)


def fetch(url: str, timeout: float = 30, **headers: str) -> Any:
    """The SDK's own requests have no timeout, and read the whole reply at once."""
    return urlopen(Request(url, headers={**HEADERS, **headers}), timeout=timeout)


def get(path: str) -> Any:
    try:
        with fetch(ADDRESS + path) as reply:
            return json.load(reply)
    except HTTPError as error:
        if error.code in (401, 403):
            raise RuntimeError(f"Ray refused the credentials: {error.read(500).decode(errors='replace')}") from None
        raise


def find_job() -> Any:
    """Ray's record of the job, or None."""
    try:
        return get("/api/jobs/" + quote(JOB, safe=""))
    except HTTPError as error:
        if error.code == 404:
            return None
        raise


def find_own_job(request: dict[str, Any]) -> Any:
    job = find_job()
    if job and (job.get("metadata") or {}).get(OWNER) != (request.get("metadata") or {}).get(OWNER):
        raise RuntimeError(f"Ray already has a job with the id {JOB}, which this RayJob did not submit")
    return job


def wait_for(what: str, check: Callable[[], bool]) -> None:
    say(f"Waiting for {what}")
    refusal = None
    while True:
        try:
            if check():
                return
        except HTTPError as error:
            if error.code != refusal:
                refusal = error.code
                say(f"Still waiting: {error}")
        except NO_ANSWER:
            pass
        time.sleep(0.25)


def is_healthy() -> bool:
    with fetch(ADDRESS + "/api/gcs_healthz", timeout=5) as reply:
        return bool(reply.status == 200)


def wait_for_workers() -> None:
    wanted = int(ENV.get("RAYPRISM_WORKERS", 0))
    fewest, settle_at = int(ENV.get("RAYPRISM_MIN_WORKERS", wanted)), time.monotonic() + PATIENCE
    only = "&filter_keys={}&filter_predicates=%3D&filter_values={}".format
    path = "/api/v0/nodes?limit=1" + only("state", "ALIVE") + only("is_head_node", "false")

    def enough() -> bool:
        alive: int = get(path)["data"]["result"]["num_filtered"]
        return alive >= (wanted if time.monotonic() < settle_at else fewest)

    if wanted:
        wait_for(f"{wanted} worker(s) to join", enough)


def read_headers() -> dict[str, str]:
    try:
        headers = json.loads(ENV.get("RAY_JOB_HEADERS") or "{}")
    except ValueError:
        headers = None
    if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
        # Without its value, which may be a credential.
        raise ValueError('RAY_JOB_HEADERS must be a JSON object of strings, such as {"Name": "value"}')
    return headers


def connect() -> Any:
    """Waits for Ray, and returns its SDK's client."""
    # The SDK prefers these to the address that it is given.
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        ENV.pop(name, None)
    # Each of the head's envFrom sources may hold an auth variable, and the last one that does counts.
    for alias in sorted((name for name in ENV if name.startswith("RAYPRISM_AUTH_")), reverse=True):
        ENV.setdefault(alias.split("_", 3)[3], ENV[alias])
    HEADERS.update(read_headers())
    from ray.job_submission import JobSubmissionClient

    wait_for(f"Ray at {ADDRESS}", is_healthy)
    client = JobSubmissionClient(ADDRESS, headers=dict(HEADERS))
    # It has added the token, from wherever this version of Ray looks for one.
    HEADERS.update(client._headers or {})
    return client


def read_request() -> dict[str, Any]:
    count = sum(name.startswith("RAYPRISM_REQUEST_") for name in ENV)
    request: dict[str, Any] = json.loads("".join(ENV[f"RAYPRISM_REQUEST_{i}"] for i in range(count)))
    return request


def expand(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item) for item in value]
    return os.path.expandvars(value) if isinstance(value, str) else value


def expand_request(request: dict[str, Any]) -> dict[str, Any]:
    """Runs the entrypoint as shell code here, with the words going to Ray."""
    line = re.sub(rf"\{DOLLAR}\((\w+)\)", lambda found: ENV.get(found[1], found[0]), request["entrypoint"])
    script = f'words() {{ printf "%s\\0" "{DOLLAR}@" >&3; }}; exec 3>&1 1>&2; eval "words {DOLLAR}1"'
    words = subprocess.check_output(["bash", "-c", script, "bash", line], text=True).split("\0")[:-1]
    return {**expand(request), "entrypoint": shlex.join(words)}


def may_pass(error: Exception) -> bool:
    """By status, since the words for "still starting" vary. The dashboard wraps its job agent's 400 in a 500."""
    statuses = re.findall(r"failed with status code (\d)\d\d", str(error))
    return isinstance(error, OSError) or set(statuses) == {"5"}


def submit(client: Any, request: dict[str, Any]) -> None:
    request = expand_request(request) if "RAYPRISM_EXPAND" in ENV else request
    give_up = time.monotonic() + 60
    while True:
        # Ray 2.31 and older name no session.
        session = get("/api/version").get("session_name")
        if session and ENV.get("RAYPRISM_SESSION", session) != session:
            raise RuntimeError("Ray has restarted since this attempt began, so the job may have run already")
        try:
            client.submit_job(submission_id=JOB, **request)
            return
        except (RuntimeError, OSError) as error:
            if find_own_job(request):
                return
            if not may_pass(error) or time.monotonic() > give_up:
                raise
            time.sleep(1)


def blocks(reply: Any, size: int = BLOCK) -> Iterator[bytes]:
    yield from iter(lambda: reply.read(size), b"")
    if reply.length:
        raise ConnectionError("the reply was cut short")


def marked_blocks(reply: Any) -> Iterator[bytes]:
    """Before 2.45, Ray puts 1 before each block of a file, and 0 before an error. Only the last block is short."""
    for block in blocks(reply, 1 + BLOCK):
        if not block.startswith(b"1"):
            raise OSError(block[1:500].decode(errors="replace"))
        yield block[1:]


class Log:
    """Copies the driver's log file as bytes, a block at a time, and each byte once.

    Ray's other ways will not do. The Jobs API holds whole lines or logs in the head's memory, and fails on a byte
    that is not UTF-8. A stream of the state API keeps one of its 100 places for good if its reader leaves in a lull.
    """

    def __init__(self, output: BinaryIO) -> None:
        self.output, self.copied, self.ends_line = output, 0, True
        self.ask_agent_at = self.ask_dashboard_at = 0.0

    def update(self, job: Any, at_once: bool = False) -> None:
        if not job.get("driver_node_id") or self.from_agent(job.get("driver_agent_http_address")):
            return
        started = time.monotonic()
        if at_once or started >= self.ask_dashboard_at:
            try:
                self.from_dashboard(job["driver_node_id"])
            finally:
                # However long the log grows, the head spends no more than a twentieth of its time on it.
                self.ask_dashboard_at = started + min(20 * (time.monotonic() - started), 3600)

    def from_agent(self, address: str | None) -> bool:
        """The agent on the driver's node can send just what is new, but a mesh or a network policy may hide it."""
        if not address or time.monotonic() < self.ask_agent_at:
            return False
        if "http" in getproxies() and not proxy_bypass(urlsplit(address).netloc):
            return False  # Ray's token is not for a proxy that was meant for the outside world.
        before = self.copied
        try:
            with fetch(f"{address}/logs/{quote(LOG_FILE, safe='')}", timeout=5, Range=f"bytes={before}-") as reply:
                self.write(blocks(reply), offset=before if reply.status == 206 else 0)
            return True
        except NO_ANSWER as error:
            status = getattr(error, "code", None)
            if self.copied > before:
                raise
            # 416 means that nothing is new, and 404 that the driver has yet to start.
            if status not in (404, 416):
                self.ask_agent_at = time.monotonic() + 60
            return status == 416

    def from_dashboard(self, node: str) -> None:
        """The dashboard can send the file only from its start."""
        version = tuple(map(int, re.findall(r"\d+", get("/api/version")["ray_version"])[:2]))
        query = urlencode({"node_id": node, "filename": LOG_FILE, "lines": -1, "timeout": 86400})
        with fetch(f"{ADDRESS}/api/v0/logs/file?{query}") as reply:
            self.write(marked_blocks(reply) if version < (2, 45) else blocks(reply), offset=0)

    def write(self, source: Iterator[bytes], offset: int) -> None:
        for block in source:
            new = block[max(self.copied - offset, 0) :]
            offset += len(block)
            if new:
                self.output.write(new)
                self.output.flush()
                self.copied, self.ends_line = offset, new.endswith(b"\n")

    def finish(self, job: Any) -> None:
        """Raises once five tries in a row have brought nothing: the driver's node may be gone."""
        failures = 0
        while True:
            before = self.copied
            try:
                return self.update(job, at_once=True)
            except NO_ANSWER:
                failures = 0 if self.copied > before else failures + 1
                if failures == 5:
                    raise
                time.sleep(failures)


def follow(request: dict[str, Any]) -> None:
    log = Log(sys.stdout.buffer)
    started = answered = time.monotonic()
    while True:
        try:
            job = find_own_job(request)
            if job is None:
                raise RuntimeError("Ray no longer knows the job")
            if job["status"] not in ("PENDING", "RUNNING"):
                break
            with suppress(*NO_ANSWER):
                log.update(job)
            answered = time.monotonic()
        except NO_ANSWER:
            if time.monotonic() - answered > PATIENCE:
                raise
        time.sleep(min(max((time.monotonic() - started) / 20, 0.25), 3))
    ending = f"Job {JOB} ended: {job['status']}"
    try:
        log.finish(job)
    except NO_ANSWER as error:
        ending = f"Ray cannot return the rest of the log: {error}\n{ending}"
    else:
        if log.copied <= SURELY_KEPT:
            # The operator then saves no copy of its own.
            with suppress(OSError), open("/dev/termination-log", "w") as report:
                report.write("rayprism.dev/log-printed")
    say(ending if log.ends_line else "\n" + ending)


def save_log(path: str) -> None:
    job = find_job()
    if job is None:
        raise RuntimeError(f"Ray does not know the job {JOB}")
    with open(path, "wb") as file:
        Log(file).finish(job)


def main() -> None:
    # As a container's first process this would ignore the signal, and might submit for a job that is gone.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
    client = connect()
    if "RAYPRISM_SAVE_LOG" in ENV:
        return save_log(ENV["RAYPRISM_SAVE_LOG"])
    request = read_request()
    if not find_own_job(request):
        wait_for_workers()
        submit(client, request)
    follow(request)


if __name__ == "__main__":
    try:
        main()
    except Exception as failure:
        with open("/dev/termination-log", "w", errors="replace") as report:
            report.write(f"{type(failure).__name__}: {failure}"[-1000:])
        raise
