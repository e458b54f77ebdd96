"""An application that answers with the variable VERSION, and that fails in the way that its argument `fault` names."""

import asyncio
import os
from pathlib import Path

from ray import serve
from ray.serve.generated.serve_pb2 import UserDefinedResponse
from starlette.requests import Request
from starlette.responses import StreamingResponse

VERSION = os.environ["VERSION"]
STREAM_SECONDS = 40


async def stream():
    for _ in range(STREAM_SECONDS):
        yield "."
        await asyncio.sleep(1)
    yield VERSION


@serve.deployment(ray_actor_options={"num_cpus": 0}, max_ongoing_requests=100, health_check_period_s=1)
class Model:
    def __init__(self, fault):
        if fault == "start":
            raise RuntimeError("the weights are corrupt")
        self.fault = fault
        self.check_health()

    def check_health(self):
        if Path("/tmp/ill").exists():
            raise RuntimeError("the device has gone")

    async def __call__(self, request):
        if self.fault == "call":
            raise RuntimeError("the shapes do not match")
        if not isinstance(request, Request):
            return UserDefinedResponse(greeting=VERSION)
        if request.url.path == "/stream":
            return StreamingResponse(stream())
        return VERSION


def app(args):
    return Model.bind(args.get("fault"))
