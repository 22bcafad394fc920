"""A kubelet device plugin (API v1beta1) that offers one GPU as time-sliced replicas, `GPU-<uuid>::N`.

Every protobuf field it uses is a string or a message, so it encodes them itself and needs no protoc.
"""

import argparse
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc  # type: ignore

FOLDER = Path("/var/lib/kubelet/device-plugins")
LENGTH_DELIMITED = 2


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | LENGTH_DELIMITED) + varint(len(payload)) + payload


def strings(*values: str) -> bytes:
    """A message whose fields 1, 2, ... are these strings."""
    return b"".join(field(number, value.encode()) for number, value in enumerate(values, 1))


class Plugin:
    def __init__(self, resource: str, uuid: str, replicas: int) -> None:
        self.resource = resource
        self.uuid = uuid
        self.replicas = replicas
        self.socket = FOLDER / f"{resource.replace('/', '-')}.sock"

    def list_and_watch(self, _request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        ended = threading.Event()
        context.add_callback(ended.set)
        yield b"".join(field(1, strings(f"{self.uuid}::{n}", "Healthy")) for n in range(self.replicas))
        ended.wait()

    def allocate(self, _request: bytes, _context: grpc.ServicerContext) -> bytes:
        """The kubelet asks for one container at a time, and every replica is the same card."""
        return field(1, field(1, strings("NVIDIA_VISIBLE_DEVICES", self.uuid)))

    def register(self) -> None:
        options = [("grpc.default_authority", "localhost")]  # Go rejects the socket's path as one
        with grpc.insecure_channel(f"unix:{FOLDER}/kubelet.sock", options) as channel:
            call = channel.unary_unary("/v1beta1.Registration/Register")
            call(strings("v1beta1", self.socket.name, self.resource), timeout=10)

    def serve_one_kubelet(self) -> None:
        """Returns when a new kubelet deletes our socket, which is its request to register again."""
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self.list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self.allocate),
        }
        handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        server = grpc.server(ThreadPoolExecutor(4), [handler])
        server.add_insecure_port(f"unix:{self.socket}")
        server.start()
        try:
            self.register()
            print(f"{self.resource}: registered", flush=True)
            while self.socket.exists():
                time.sleep(0.3)
        except grpc.RpcError as error:
            print(f"{self.resource}: cannot register yet: {error.details()}", flush=True)
            time.sleep(0.5)
        finally:
            server.stop(None).wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("resource", help="such as nvidia.com/gpu")
    parser.add_argument("uuid", help="GPU-...")
    parser.add_argument("--replicas", type=int, default=16)
    arguments = parser.parse_args()
    plugin = Plugin(arguments.resource, arguments.uuid, arguments.replicas)
    while True:
        plugin.serve_one_kubelet()


if __name__ == "__main__":
    main()
