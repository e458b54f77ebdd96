"""client.py KIND ADDRESS: sends requests on one connection for as long as it stays open, and prints each answer.

A request that fails is not tried again, and ends the program.
"""

import sys
import time

import grpc
import urllib3
from ray.serve.generated import serve_pb2, serve_pb2_grpc


def over_http(url):
    pool = urllib3.PoolManager(retries=False)
    while True:
        response = pool.request("POST", url, body=b"{}")
        assert response.status == 200, response.status
        yield response.data.decode().lstrip(".")


def over_grpc(address):
    stub = serve_pb2_grpc.UserDefinedServiceStub(grpc.insecure_channel(address))
    while True:
        yield stub.__call__(serve_pb2.UserDefinedMessage()).greeting


kind, address = sys.argv[1:]
answers = over_grpc(address) if kind == "grpc" else over_http(address)
for answer in answers:
    print(answer, flush=True)
    time.sleep(0.05)
