# Alert rules, for `rule_files` in prometheus.yml. This file is generated; a site edits its own copy.
groups:
- name: cluster-exporter
  rules:
  - alert: NodesFailed
    expr: max by (cluster, node) (last_over_time(cluster_slurm_node_failed[15m])) > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.node }} is out of service by a fault.'
  - alert: RoomHot
    expr: (max by (cluster, room) (cluster_room_temperature_celsius) or max by (cluster, room) (last_over_time(cluster_room_temperature_celsius[2d])))
      > 32
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.room }} was at {{ $value }} °C at its last reading.'
  - alert: GPUFailed
    expr: max by (cluster, node) (1 - last_over_time((cluster_gpu_node_ok and cluster_gpu_node_reachable == 1)[15m:1m]))
      > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.node }} has a lost, missing or faulty GPU or driver.'
  - alert: GPUHardwareXid
    expr: max by (cluster, node, uuid) (increase(cluster_gpu_health_critical_xids_total[1h])) > 0
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.uuid }} in {{ $labels.node }} had an Xid that points at the hardware in the last hour.'
  - alert: GPUIdleForHours
    expr: max by (cluster, user, slot, reporter) (last_over_time(cluster_gpu_jobs_idle_job_id[15m]) and last_over_time(cluster_gpu_jobs_idle_for_seconds[15m])
      / 3600 > 3)
    for: 0s
    labels:
      severity: info
    annotations:
      summary: Job {{ printf "%.0f" $value }}{{ if $labels.user }} of {{ $labels.user }}{{ end }} has left a GPU idle
        for hours.
  - alert: ExporterSilent
    expr: (time() - max by (cluster, host) (last_over_time({__name__=~"cluster_exporter_collector_last_success_timestamp_seconds|cluster_exporter_collector_last_error_timestamp_seconds",
      collector=~"slurm|room"}[2d])) > bool 900) > 0
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: 'Nothing has come from {{ $labels.host }} for 15 minutes: run cluster-exporter status there.'
  - alert: GPUNodeSilent
    expr: (group by (cluster, node) (last_over_time(cluster_gpu_node_ok[2d])) unless on (cluster, node) (last_over_time(cluster_gpu_node_ok[15m])
      unless on (instance) (time() - max by (instance) (last_over_time({__name__=~"cluster_exporter_collector_last_success_timestamp_seconds|cluster_exporter_collector_last_error_timestamp_seconds",
      collector=~"gpu"}[2d])) > 900))) > 0 and ((max by (cluster, node) (cluster_slurm_node_in_service) or max by (cluster,
      node) (last_over_time(cluster_slurm_node_in_service[2d]))) * (max by (cluster, node) (cluster_slurm_node_gpus) or
      max by (cluster, node) (last_over_time(cluster_slurm_node_gpus[2d]))) > 0) unless on (cluster, node) (cluster_slurm_node_state{state="asleep"}
      or (last_over_time(cluster_slurm_node_state{state="asleep"}[2d]) unless on (cluster, node) cluster_slurm_node_state))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: No GPU readings have come from {{ $labels.node }} for 15 minutes, and it is not powered down.
  - alert: CollectorFailing
    expr: max by (cluster, host, collector, room) (1 - last_over_time(cluster_exporter_collector_ok{collector=~"slurm|room|accounting|fairshare|job_usage|rollup"}[15m]))
      > 0
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: 'The {{ $labels.collector }} collector on {{ $labels.host }} fails, so its data is missing: run cluster-exporter
        check there.'
  - alert: GPUCollectorFailing
    expr: max by (cluster, host) (1 - last_over_time(cluster_exporter_collector_ok{collector=~"gpu"}[15m])) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: 'The exporter on {{ $labels.host }} can read no GPU: run cluster-exporter check there.'
  - alert: SpoolGrowing
    expr: max by (cluster, host) (cluster_exporter_delivery_backlog_points - cluster_exporter_delivery_backlog_points
      offset 15m) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: 'Unsent points pile up on {{ $labels.host }}: run cluster-exporter status there.'
