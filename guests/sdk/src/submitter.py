"""Submits one job to Ray, prints its log, and exits 0 once the job has ended in any way."""

import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any

ENV = os.environ
ADDRESS = "http://" + ENV["RAY_DASHBOARD_ADDRESS"]
JOB = ENV["RAY_JOB_SUBMISSION_ID"]
DOLLAR = chr(36)  # Kubernetes would expand the sign itself in this text.
PATIENCE = 300  # Seconds, as long as the operator waits for a silent dashboard.


def wait_for(what: str, check: Callable[[], bool]) -> None:
    print(f"Waiting for {what}", file=sys.stderr)
    while True:
        try:
            if check():
                return
        except OSError:
            pass
        time.sleep(0.25)


def is_healthy() -> bool:
    return bool(urllib.request.urlopen(ADDRESS + "/api/gcs_healthz", timeout=5).status == 200)


def get(client: Any, path: str) -> Any:
    """Ray's answer, or None for 404. The SDK's own getters have no timeout."""
    reply = client._do_request("GET", path, timeout=30)
    if reply.status_code == 404:
        return None
    if reply.status_code in (401, 403):
        raise RuntimeError(f"Ray refused the credentials: {reply.text}")
    reply.raise_for_status()
    return reply.json()


def wait_for_workers(client: Any) -> None:
    wanted = int(ENV.get("RAYPRISM_WORKERS", 0))
    fewest, settle_at = int(ENV.get("RAYPRISM_MIN_WORKERS", wanted)), time.monotonic() + PATIENCE
    only = "&filter_keys={}&filter_predicates=%3D&filter_values={}".format
    path = "/api/v0/nodes?limit=1" + only("state", "ALIVE") + only("is_head_node", "false")

    def enough() -> bool:
        alive: int = get(client, path)["data"]["result"]["num_filtered"]
        return alive >= (wanted if time.monotonic() < settle_at else fewest)

    if wanted:
        wait_for(f"{wanted} worker(s) to join", enough)


def expand(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item) for item in value]
    return os.path.expandvars(value) if isinstance(value, str) else value


def read_request() -> dict[str, Any]:
    count = sum(name.startswith("RAYPRISM_REQUEST_") for name in ENV)
    request: dict[str, Any] = json.loads("".join(ENV[f"RAYPRISM_REQUEST_{i}"] for i in range(count)))
    if "RAYPRISM_EXPAND" not in ENV:
        return request
    # The job has asked for its entrypoint to be run as shell code here, with the words going to Ray.
    line = re.sub(rf"\{DOLLAR}\((\w+)\)", lambda found: ENV.get(found[1], found[0]), request["entrypoint"])
    script = f'words() {{ printf "%s\\0" "{DOLLAR}@" >&3; }}; exec 3>&1 1>&2; eval "words {DOLLAR}1"'
    words = subprocess.check_output(["bash", "-c", script, "bash", line], text=True).split("\0")[:-1]
    return {**expand(request), "entrypoint": shlex.join(words)}


def submit(client: Any, path: str) -> None:
    session = get(client, "/api/version").get("session_name")
    if ENV.get("RAYPRISM_SESSION", session) != session:
        raise RuntimeError("Ray has restarted since this attempt began, so the job may have run already")
    request, give_up = read_request(), time.monotonic() + 60
    while True:
        try:
            client.submit_job(submission_id=JOB, **request)
            return
        except (RuntimeError, OSError) as error:
            if get(client, path) is not None:
                return
            is_starting = isinstance(error, ConnectionError) or "try again later" in str(error)
            if not is_starting or time.monotonic() > give_up:
                raise
            time.sleep(1)


class Log:
    """Ray always streams from the start, so after a reconnection this skips what it has printed."""

    printed = 0

    def show(self, text: str, offset: int) -> None:
        new = text[max(self.printed - offset, 0) :]
        print(new, end="", flush=True)
        self.printed += len(new)

    async def tail(self, client: Any) -> None:
        while True:
            offset = 0
            try:
                async for text in client.tail_job_logs(JOB):
                    self.show(text, offset)
                    offset += len(text)
            except Exception as error:
                print(f"The log stream broke, and will resume: {error!r}", file=sys.stderr)
            await asyncio.sleep(2)


async def follow(client: Any, path: str) -> None:
    """A stream that closes proves nothing, so only the job's status ends this."""
    log = Log()
    tail = asyncio.create_task(log.tail(client))
    started = answered = time.monotonic()
    while True:
        try:
            job = await asyncio.to_thread(get, client, path)
            if job is None:
                raise RuntimeError("Ray no longer knows the job")
            if job["status"] not in ("PENDING", "RUNNING"):
                break
            answered = time.monotonic()
        except OSError:
            if time.monotonic() - answered > PATIENCE:
                raise
        await asyncio.sleep(min(max((time.monotonic() - started) / 20, 0.25), 3))
    tail.cancel()
    try:
        log.show(get(client, path + "/logs")["logs"], 0)
    except (OSError, TypeError) as error:
        print(f"Ray cannot return the rest of the log: {error}", file=sys.stderr)
    print(f"Job {JOB} ended: {job['status']}", file=sys.stderr)


def main() -> None:
    # As a container's first process this would ignore the signal, and might submit for a job that is gone.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
    # The SDK prefers these to the address that it is given.
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        ENV.pop(name, None)
    from ray.job_submission import JobSubmissionClient

    wait_for(f"Ray at {ADDRESS}", is_healthy)
    client, path = JobSubmissionClient(ADDRESS), "/api/jobs/" + urllib.parse.quote(JOB, safe="")
    if get(client, path) is None:
        wait_for_workers(client)
        submit(client, path)
    asyncio.run(follow(client, path))


if __name__ == "__main__":
    try:
        main()
    except Exception as failure:
        with open("/dev/termination-log", "w") as report:
            report.write(f"{type(failure).__name__}: {failure}"[-1000:])
        raise
