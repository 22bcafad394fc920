# Add this job to a Prometheus that runs in the cluster and may list and watch pods in `submeter`.
scrape_configs:
  - job_name: submeter
    # `namespace`, `pod` and `container` name the workload that used the GPU. Without this, a target
    # label of the same name would replace them with the exporter's own.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [submeter]
        selectors:
          - role: pod
            label: app.kubernetes.io/name=submeter-exporter
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      # The node and not the pod's address, so that series survive a new exporter pod.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
