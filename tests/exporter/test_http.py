"""The routes, and the limits on what a client can make the exporter spend."""

import contextlib
import gzip
import socket
import time

import pytest
from exporter.scene import UTIL, eventually, uuid

from sim.node.exporter import Scrape

GET = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
def exporter(scene):
    scene.cards()
    return scene.start()


def connect(exporter, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", exporter.port), timeout=20, source_address=(source, 0))


def status_of(connection):
    return int(connection.recv(12).split()[1])


def test_metrics_are_gzipped_only_when_asked_on_one_kept_connection(scene, exporter):
    scene.until(lambda m: m.value("submeter_gpu_up"))
    connection = exporter.connect()
    for accepted, encoding in [
        ("gzip", "gzip"),
        ("identity", None),
        ("br, gzip;q=0.5", "gzip"),
        ("gzip;q=0", None),
    ]:
        connection.request("GET", "/metrics?x=1", headers={"Accept-Encoding": accepted})
        response = connection.getresponse()
        body = gzip.decompress(response.read()) if encoding else response.read()
        assert response.headers["Content-Encoding"] == encoding
        assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
        assert Scrape(body.decode()).value("submeter_gpu_up") == 1
        assert not response.will_close


def test_pipelined_requests_are_answered_in_order_and_head_has_no_body(exporter):
    with connect(exporter) as connection:
        connection.sendall(
            b"HEAD /health HTTP/1.1\r\n\r\nGET /nope HTTP/1.1\r\n\r\nGET /health HTTP/1.0\r\n\r\n"
        )
        replies = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"200", b"404", b"200"]
    assert replies[0].endswith(b"Content-Length: 3\r\n\r\n")
    assert replies[2].endswith(b"\r\n\r\nOK\n")


def test_bad_and_oversized_requests_are_refused(exporter):
    for request, status in [
        (b"GET /health HTTP/1.1\r\nX: " + b"x" * 15_000 + b"\r\n\r\n", 200),
        (b"GET /health HTTP/1.1\r\nX: " + b"x" * 17_000 + b"\r\n\r\n", 431),
        (b"GET /health HTTP/1.1\r\n" + b"X: y\r\n" * 20_000 + b"\r\n", 431),
        (b"GET /" + b"x" * 100_000, 431),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n", 413),
        (b"GET /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n", 413),
        (b"DELETE /metrics HTTP/1.1\r\n\r\n", 405),
        (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n", 400),
    ]:
        with connect(exporter) as connection:
            connection.sendall(request)
            assert status_of(connection) == status, request[:40]


def test_a_request_that_trickles_in_is_refused_after_5_s(exporter):
    with connect(exporter) as connection:
        began = time.monotonic()
        for byte in GET[:8]:
            connection.sendall(bytes([byte]))
            time.sleep(0.5)
        assert status_of(connection) == 408
        assert 4.9 < time.monotonic() - began < 8


def test_a_client_with_too_many_connections_loses_its_own(exporter):
    with contextlib.ExitStack() as stack:
        innocent = stack.enter_context(connect(exporter, "127.0.0.3"))
        flood = [stack.enter_context(connect(exporter, "127.0.0.2")) for _ in range(200)]
        assert [status_of(connection) for connection in flood[:73]] == [503] * 73
        for connection in (innocent, flood[73]):
            connection.sendall(GET)
            assert status_of(connection) == 200


def test_a_client_that_asks_too_fast_is_refused_and_others_are_not(exporter):
    statuses = []
    eventually(
        lambda: statuses.extend(exporter.get("/", "127.0.0.2")[0] for _ in range(50)) or 429 in statuses
    )
    assert statuses[:100] == [200] * 100
    assert exporter.get("/", "127.0.0.3")[0] == 200
    assert {exporter.get("/health", "127.0.0.2")[0] for _ in range(50)} == {200}


def test_a_client_that_does_not_read_cannot_pile_up_responses(scene):
    scene.cards()
    for n in range(150):
        scene.holder(f"{n}-{'x' * 200}", uuid(0))
    exporter = scene.start()
    scene.until(lambda m: len(m.select(UTIL)) == 150)
    with contextlib.ExitStack() as stack:

        def refused():
            connection = stack.enter_context(connect(exporter))
            connection.sendall(GET * 30)
            return status_of(connection) == 429

        eventually(refused, seconds=60)
        assert exporter.get("/metrics", "127.0.0.3")[0] == 200
    eventually(lambda: exporter.get("/metrics")[0] == 200)
