"""Has Serve's proxies let their clients go without failing a request. It runs as a Ray job.

Serve has no call for this, so the job runs a step inside each proxy. Its argument is the Unix time until which new
connections may still arrive. It ends once that time is over and no connection is left.
"""

from __future__ import annotations

import asyncio
import gc
import sys
import time
from typing import Any

import ray

# A client that has read this header sends nothing more on its connection, so no request can cross the close.
CLOSE_HEADER = (b"connection", b"close")
PAUSE_SECONDS = 0.25
ANSWER_SECONDS = 2
# Each step has its effect for this long, so a proxy goes back to normal by itself once the job is stopped.
LEASE_SECONDS = 5
# A client that has just had a long answer may be about to send its next request, and gets this long to do so.
IDLE_SECONDS = 2
# The operator ends the wait, by deleting the cluster.
GRPC_GRACE_SECONDS = 86400


def find_instances(module: str, name: str) -> list[Any]:
    """Returns the objects of a class in this process. Serve keeps no reference to its servers."""
    wanted = getattr(sys.modules.get(module), name, ())
    return [instance for instance in gc.get_objects() if issubclass(type(instance), wanted)]


def set_closing(server: Any, is_closing: bool) -> None:
    """Has uvicorn close each connection after its next answer, or stop doing so."""
    # Once a second, uvicorn makes the second list anew from the first.
    for headers in (server.config.encoded_headers, server.server_state.default_headers):
        headers[:] = [header for header in headers if header != CLOSE_HEADER]
        if is_closing:
            headers.append(CLOSE_HEADER)


def close_if_idle(connection: Any) -> None:
    """Closes an HTTP connection that calls to this have found idle for `IDLE_SECONDS`."""
    # A cycle is one request and its answer. A WebSocket has none, and is never idle.
    if not hasattr(connection, "cycle"):
        return
    if connection.cycle is not None and not connection.cycle.response_complete:
        return
    idle_since = vars(connection).setdefault("rayprism_idle_since", time.monotonic())
    if time.monotonic() - idle_since >= IDLE_SECONDS:
        connection.shutdown()


def keep_closing(server: Any, is_time_over: bool) -> None:
    """Runs on a uvicorn server's own loop, and has it close connections for another `LEASE_SECONDS`."""
    if hasattr(server, "rayprism_lease"):
        server.rayprism_lease.cancel()
    server.rayprism_lease = asyncio.get_running_loop().call_later(LEASE_SECONDS, set_closing, server, False)
    set_closing(server, True)
    if is_time_over:
        for connection in list(server.server_state.connections):
            close_if_idle(connection)


def http_step(proxy: Any, is_time_over: bool) -> int:
    """Runs in a proxy, on any thread, and returns how many HTTP connections it still has."""
    if not hasattr(proxy, "rayprism_servers"):
        proxy.rayprism_servers = [server for server in find_instances("uvicorn.server", "Server") if server.started]
    open_connections = 0
    for server in proxy.rayprism_servers:
        server.servers[0].get_loop().call_soon_threadsafe(keep_closing, server, is_time_over)
        open_connections += len(server.server_state.connections)
    return open_connections


def grpc_step(proxy: Any) -> int:
    """Runs in a proxy, tells its gRPC clients to go elsewhere, and returns how many of its servers still have calls."""
    if not hasattr(proxy, "rayprism_stops"):
        proxy.rayprism_stops = [
            asyncio.run_coroutine_threadsafe(server.stop(GRPC_GRACE_SECONDS), server._loop)
            for server in find_instances("grpc.aio._server", "Server")
        ]
    return sum(not stop.done() for stop in proxy.rayprism_stops)


def count_in_proxies(step: Any, *arguments: Any) -> int:
    """Runs a step in every proxy, and adds up the results. A proxy that is too busy to answer counts as one."""
    calls = []
    for actor in ray.util.list_named_actors(all_namespaces=True):
        if actor["namespace"] != "serve" or "SERVE_PROXY_ACTOR" not in actor["name"]:
            continue
        try:
            proxy = ray.get_actor(actor["name"], namespace="serve")
        except ValueError:
            # The proxy has gone since it was listed.
            continue
        calls.append(proxy.__ray_call__.remote(step, *arguments))

    answered, unanswered = ray.wait(calls, num_returns=len(calls), timeout=ANSWER_SECONDS)
    total = len(unanswered)
    for call in answered:
        try:
            total += ray.get(call)
        except ray.exceptions.RayActorError:
            # A proxy that has died has no connections.
            continue
    return total


def main() -> None:
    time_over = int(sys.argv[1])
    ray.init(address="auto", log_to_driver=False)
    while True:
        is_time_over = time.time() >= time_over
        if count_in_proxies(http_step, is_time_over) == 0 and is_time_over:
            break
        time.sleep(PAUSE_SECONDS)
    # This cannot be undone, so it comes last.
    while count_in_proxies(grpc_step) > 0:
        time.sleep(PAUSE_SECONDS)


main()
