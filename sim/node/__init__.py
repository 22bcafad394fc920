"""A simulated Kubernetes GPU node around the real exporter, for `make run`, the tests and the benchmark."""
