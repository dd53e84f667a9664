# Alert rules, for `rule_files` in prometheus.yml. This file is generated; a site edits its own copy.
groups:
- name: cluster-exporter-without-nodes
  rules:
  - alert: NodesFailedCountOnly
    expr: max by (cluster) (last_over_time(cluster_slurm_nodes_failed{scope="cluster"}[15m])) > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: 'Nodes out of service by a fault: {{ $value }}.'
  - alert: GPUExporterSilent
    expr: (time() - max by (cluster, host) (last_over_time({__name__=~"cluster_exporter_collector_last_success_timestamp_seconds|cluster_exporter_collector_last_error_timestamp_seconds",
      collector=~"gpu"}[2d])) > bool 900) > 0
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: Nothing has come from {{ $labels.host }} for 15 minutes. It may be powered down.
