"""The list and watch of pods, and the kubeconfig behind it."""

import base64
import ssl
import time

import pytest
from exporter.scene import MEMORY, eventually

from sim.node.pod import NODE_NAME

API_ONLY = "--container-log-dir=/no/such"


def lists(scene):
    return [request for request in scene.api.requests if "watch" not in request]


def watches(scene):
    return [request for request in scene.api.requests if "watch" in request]


@pytest.fixture
def watching(scene):
    scene.cards()
    scene.worker("first")
    scene.start(API_ONLY)
    scene.until_source("api_server", 1)
    return scene


def test_it_asks_for_this_nodes_pods_and_follows_pages(scene):
    scene.cards()
    scene.api.page_size = 2
    for name in "abcde":
        scene.worker(name)
    scene.start(API_ONLY)
    scene.until_pods(*"abcde", metric=MEMORY)
    scene.until_source("api_server", 1)
    assert len(lists(scene)) == 3
    assert {request["fieldSelector"] for request in scene.api.requests} == {f"spec.nodeName={NODE_NAME}"}


def test_a_watch_resumes_from_its_bookmark_without_a_list(watching):
    scene = watching
    assert watches(scene)[0]["allowWatchBookmarks"] == "true"
    scene.api.bookmark()

    def resumed():
        scene.api.end_watches()
        return watches(scene)[-1]["resourceVersion"] == str(scene.api.version)

    eventually(resumed)
    assert len(lists(scene)) == 1
    assert not scene.warnings("api_server")


def test_after_410_it_lists_again_and_learns_what_it_missed(watching):
    scene = watching
    scene.api.stop()
    scene.until_source("api_server", 0)
    scene.worker("missed")
    scene.api.compact()
    scene.api.start()
    scene.until_pods("first", "missed")
    assert len(lists(scene)) == 2
    assert len(scene.warnings("api_server")) == 1


def test_refusals_are_retried_with_a_backoff(scene):
    scene.api.forbidden = True
    scene.start()
    eventually(lambda: scene.api.requests)
    time.sleep(3)
    assert 2 <= len(scene.api.requests) <= 7


def test_a_rotated_token_is_read_again(watching):
    scene = watching
    (scene.folder / "token").write_text("second\n")
    scene.write_kubeconfig({"server": f"http://127.0.0.1:{scene.api.port}"}, {"tokenFile": "token"})
    for token in ("second", "third"):
        (scene.folder / "token").write_text(token + "\n")
        scene.api.token = token
        scene.api.end_watches()
        scene.worker(token)
        scene.until(lambda m, token=token: m.select(MEMORY, pod=token))


@pytest.mark.parametrize("line", [b"<html>", b"[" * 10_000, b'{"x":"' + b"y" * 9_000_000 + b'"}'], ids=len)
def test_a_bad_event_costs_one_list(watching, line):
    watching.api.send_line(line)
    eventually(lambda: watching.warnings("api_server"))
    watching.worker("second")
    watching.until_pods("first", "second")
    assert len(lists(watching)) == 2


def test_a_list_that_is_cut_short_is_not_believed(scene):
    scene.api.list_body = b'{"items":[{"metadata":{"name":"top-secret'
    scene.start()
    scene.until_source("api_server", 0)
    assert "not JSON" in scene.warnings("api_server")[0]
    assert "top-secret" not in scene.exporter.log()


@pytest.mark.parametrize(
    ("server_is", "cluster", "works"),
    [
        ("IP:127.0.0.1", {"certificate-authority": "server.crt"}, True),
        ("IP:127.0.0.1", {"certificate-authority": "client.crt"}, False),
        ("DNS:other", {"certificate-authority": "server.crt"}, False),
        ("DNS:other", {"certificate-authority": "server.crt", "tls-server-name": "other"}, True),
        ("DNS:other", {"insecure-skip-tls-verify": True}, True),
    ],
)
def test_the_server_is_verified_and_a_client_certificate_is_sent(scene, server_is, cluster, works):
    crt, key = scene.certificate("client", "DNS:client")
    scene.api.token = ""
    tls = scene.serve_api_over_tls(server_is)
    tls.load_verify_locations(crt)
    tls.verify_mode = ssl.CERT_REQUIRED
    user = {"client-certificate-data": base64.b64encode(crt.read_bytes()).decode(), "client-key": str(key)}
    scene.write_kubeconfig({"server": f"https://127.0.0.1:{scene.api.port}", **cluster}, user)
    scene.start()
    scene.until_source("api_server", int(works))
    assert works or "certificate verify failed" in scene.warnings("api_server")[0]
    assert bool(scene.api.requests) == works


KUBECONFIG = """\
# saved by hand
current-context: b
contexts:
- {{name: a, context: {{cluster: other}}}}
- name: b
  context:
    cluster: c
    user: u
clusters:
- name: c
  cluster:
    server: http://127.0.0.1:{port}/
users:
- name: u
  user:
    token: first-token
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_works(scene, encoding):
    text = KUBECONFIG.format(port=scene.api.port).replace("\n", "\r\n")
    scene.kubeconfig.write_bytes(text.encode(encoding))
    scene.start()
    scene.until_source("api_server", 1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("current-context: b", "", "current-context is not set"),
        ("current-context: b", "current-context: z", 'no context is named "z"'),
        ("    cluster: c", "    cluster: [c", "line "),
        ("server: http://", "server: ", "is not an https:// or http:// URL"),
        ("token: first-token", "exec: {command: aws}", '"exec" is not supported'),
        ("token: first-token", "tokenFile: gone", "gone: No such file"),
        ("token: first-token", 'token: "a\\r\\nX-Evil: 1"', "the token is not one word"),
        ("# saved by hand", "x: " + "[" * 5000, "kubeconfig"),
        ("# saved by hand", "#" * 5_000_000, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_kubeconfig_is_explained(scene, old, new, cause):
    scene.kubeconfig.write_text(KUBECONFIG.format(port=scene.api.port).replace(old, new))
    scene.start()
    scene.until_source("api_server", 0)
    assert cause in scene.warnings("api_server")[0]
    assert not scene.api.requests
