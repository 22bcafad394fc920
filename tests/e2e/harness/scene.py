"""What runs for the whole test run."""

from e2e.harness import kube
from e2e.harness.gpus import MAIN, SPARE, Load

PROXY = Load("edge", "proxy", "envoy", MAIN, 10, 512)
EMBEDDINGS = Load("ml", "embeddings", "encoder", MAIN, 20, 2048)
INFERENCE = Load("ml", "inference", "server", MAIN, 40, 8192)
THREE = [PROXY, EMBEDDINGS, INFERENCE]
IDLE = Load("ml", "notebook", "shell", MAIN, 0)

# 56% in all. Tests that add loads to this card stay under 100%.
PAIR = [Load("ml", "pair", "draft", SPARE, 5, 300), Load("ml", "pair", "verify", SPARE, 25, 700)]
INIT = Load("ml", "warm-up", "compile", SPARE, 8, 400)
NO_REQUEST = Load("edge", "no-request", "transcode", SPARE, 8, 600)
HOST = Load("host", "", "", SPARE, 10, 1000)

IN_CONTAINERS = [*THREE, *PAIR, INIT, NO_REQUEST]

# Further exporters, each in a namespace of this name, and what its manifest lacks.
VARIANTS = {
    "api-only": ["log-names"],
    "logs-only": ["rbac"],
    "no-names": ["rbac", "log-names"],
    "no-host-pid": ["hostPID"],
    "no-kubelet": ["pod-resources"],
}


def pods():
    never_reached = kube.container("main", "sleep", "inf")
    return [
        *(load.as_pod() for load in THREE),
        IDLE.as_holder(),
        kube.pod(PAIR[0].namespace, PAIR[0].pod, *(load.as_container() for load in PAIR)),
        kube.pod(INIT.namespace, INIT.pod, never_reached, initContainers=[INIT.as_container()]),
        NO_REQUEST.as_pod(request=False),
    ]
