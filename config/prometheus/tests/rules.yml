# A firing and a quiet case for each rule: promtool test rules tests/rules.yml
rule_files: [../cluster-exporter.rules.yml, ../cluster-exporter-without-nodes.rules.yml]

tests:
  - name: a node fails at minute 10, and one round of Slurm fails meanwhile
    interval: 1m
    input_series:
      - {series: 'cluster_slurm_node_failed{node="c1"}', values: 0x9 1 1 stale 1x10 0x9}
      - {series: 'cluster_slurm_node_failed{node="c2"}', values: 0x40}
      - {series: 'cluster_slurm_nodes_failed{scope="cluster", partition="all"}', values: 0x9 2x20}
      - {series: 'cluster_slurm_nodes_failed{scope="partition", partition="a"}', values: 5x30}
    alert_rule_test:
      - {alertname: NodesFailed, eval_time: 14m}
      - alertname: NodesFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, node: c1}
            exp_annotations: {summary: c1 is out of service by a fault.}
      - {alertname: NodesFailed, eval_time: 25m}
      - {alertname: NodesFailedCountOnly, eval_time: 14m}
      - alertname: NodesFailedCountOnly
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Nodes out of service by a fault: 2."}

  - name: a room stays hot although its sensor stops
    interval: 1m
    input_series:
      - {series: 'cluster_room_temperature_celsius{cluster="zbox", room="hall"}', values: 32x9 35 stale}
    alert_rule_test:
      - {alertname: RoomHot, eval_time: 9m}
      - alertname: RoomHot
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: critical, cluster: zbox, room: hall}
            exp_annotations: {summary: hall was at 35 °C at its last reading.}

  - name: a room cools after its exporter has moved
    interval: 1m
    input_series:
      - {series: 'cluster_room_temperature_celsius{room="hall", instance="old:9817"}', values: 35x3 stale}
      - {series: 'cluster_room_temperature_celsius{room="hall", instance="new:9817"}', values: _x4 20x60}
    alert_rule_test:
      - {alertname: RoomHot, eval_time: 1h}

  - name: a card of g1 fails at minute 10, g2 cannot be reached, and the rounds do not get to g3 from minute 6
    interval: 1m
    input_series:
      - {series: 'cluster_gpu_node_ok{node="g3"}', values: 1x5 0x80}
      - {series: 'cluster_gpu_node_reachable{node="g3"}', values: 1x5 stale}
      - {series: 'cluster_gpu_node_ok{node="g1"}', values: 1x9 0x80}
      - {series: 'cluster_gpu_node_reachable{node="g1"}', values: 1x90}
      - {series: 'cluster_gpu_node_ok{node="g2"}', values: 0x90}
      - {series: 'cluster_gpu_node_reachable{node="g2"}', values: 0x90}
      - {series: 'cluster_gpu_health_critical_xids_total{node="g1", uuid="GPU-a"}', values: 4x9 5x80}
      - {series: 'cluster_gpu_health_xids_total{node="g1", uuid="GPU-b"}', values: 0+1x90}
    alert_rule_test:
      - {alertname: GPUFailed, eval_time: 14m}
      - alertname: GPUFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, node: g1}
            exp_annotations: {summary: "g1 has a lost, missing or faulty GPU or driver."}
      - {alertname: GPUHardwareXid, eval_time: 9m}
      - alertname: GPUHardwareXid
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: g1, uuid: GPU-a}
            exp_annotations: {summary: GPU-a in g1 had an Xid that points at the hardware in the last hour.}
      - {alertname: GPUHardwareXid, eval_time: 75m}

  - name: a job's GPU has been idle for three hours at minute 5, a round fails at 7, and the job ends at 10
    interval: 1m
    input_series:
      - series: cluster_gpu_jobs_idle_for_seconds{user="user1", slot="1", reporter="g1"}
        values: 10500+60x6 stale 10980 11040 0 stale
      - series: cluster_gpu_jobs_idle_job_id{user="user1", slot="1", reporter="g1"}
        values: 12345678x6 stale 12345678x1 0 stale
    alert_rule_test:
      - {alertname: GPUIdleForHours, eval_time: 5m}
      - alertname: GPUIdleForHours
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: info, user: user1, slot: "1", reporter: g1}
            exp_annotations: {summary: Job 12345678 of user1 has left a GPU idle for hours.}
      - {alertname: GPUIdleForHours, eval_time: 10m}

  - name: at minute 10 two exporters stop, a textfile is not renewed any more, and a collector begins to fail
    interval: 1m
    input_series:
      - series: cluster_exporter_collector_last_success_timestamp_seconds{host="head", collector="slurm"}
        values: 0+60x10 stale
      - series: cluster_exporter_collector_last_success_timestamp_seconds{host="cron", collector="room"}
        values: 0+60x10 600x30
      - series: cluster_exporter_collector_last_success_timestamp_seconds{host="lab", collector="room"}
        values: 0+60x10 600x30
      - series: cluster_exporter_collector_last_error_timestamp_seconds{host="lab", collector="room"}
        values: _x11 660+60x30
      - series: cluster_exporter_collector_last_success_timestamp_seconds{host="g1", collector="gpu"}
        values: 0+60x10 stale
      - {series: 'cluster_exporter_collector_ok{host="lab", collector="room", room="hall"}', values: 1x10 0x30}
      - {series: 'cluster_exporter_collector_ok{host="g2", collector="gpu"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: ExporterSilent, eval_time: 25m}
      - alertname: ExporterSilent
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: critical, host: head}
            exp_annotations: {summary: "Nothing has come from head for 15 minutes: run cluster-exporter status there."}
          - exp_labels: {severity: critical, host: cron}
            exp_annotations: {summary: "Nothing has come from cron for 15 minutes: run cluster-exporter status there."}
      - {alertname: GPUExporterSilent, eval_time: 25m}
      - alertname: GPUExporterSilent
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, host: g1}
            exp_annotations: {summary: Nothing has come from g1 for 15 minutes. It may be powered down.}
      - {alertname: CollectorFailing, eval_time: 20m}
      - alertname: CollectorFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, host: lab, collector: room, room: hall}
            exp_annotations:
              summary: "The room collector on lab fails, so its data is missing: run cluster-exporter check there."
      - {alertname: GPUCollectorFailing, eval_time: 25m}
      - alertname: GPUCollectorFailing
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, host: g2}
            exp_annotations: {summary: "The exporter on g2 can read no GPU: run cluster-exporter check there."}

  - name: three GPU nodes stop at minute 10, of which Slurm has one asleep and one out of service
    interval: 1m
    input_series:
      - {series: 'cluster_gpu_node_ok{node="awake", instance="awake:9817"}', values: 1x40}
      - {series: 'cluster_gpu_node_ok{node="stopped", instance="stopped:9817"}', values: 1x10}
      - {series: 'cluster_gpu_node_ok{node="asleep", instance="asleep:9817"}', values: 1x10}
      - {series: 'cluster_gpu_node_ok{node="down", instance="down:9817"}', values: 1x10}
      - {series: 'cluster_slurm_node_in_service{node="awake"}', values: 1x40}
      - {series: 'cluster_slurm_node_in_service{node="stopped"}', values: 1x40}
      - {series: 'cluster_slurm_node_in_service{node="asleep"}', values: 1x40}
      - {series: 'cluster_slurm_node_in_service{node="down"}', values: 1x10 0x30}
      - {series: 'cluster_slurm_node_gpus{node="awake"}', values: 4x40}
      - {series: 'cluster_slurm_node_gpus{node="stopped"}', values: 4x40}
      - {series: 'cluster_slurm_node_gpus{node="asleep"}', values: 4x40}
      - {series: 'cluster_slurm_node_gpus{node="down"}', values: 4x40}
      - {series: 'cluster_slurm_node_state{node="asleep", state="asleep"}', values: _x10 1x30}
      - {series: 'cluster_slurm_node_state{node="stopped", state="asleep"}', values: 1x2 stale}
      - {series: 'cluster_slurm_node_state{node="stopped", state="idle"}', values: _x3 1x37}
    alert_rule_test:
      - {alertname: GPUNodeSilent, eval_time: 29m}
      - alertname: GPUNodeSilent
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, node: stopped}
            exp_annotations:
              summary: No GPU readings have come from stopped for 15 minutes, and it is not powered down.

  - name: a GPU node's textfile is not renewed from minute 10, and Slurm is not known from minute 20
    interval: 1m
    input_series:
      - {series: 'cluster_gpu_node_ok{node="g1", instance="g1:9100"}', values: 1x40}
      - series: cluster_exporter_collector_last_success_timestamp_seconds{collector="gpu", instance="g1:9100"}
        values: 0+60x10 600x30
      - {series: 'cluster_gpu_node_ok{node="asleep", instance="asleep:9100"}', values: 1x10 stale}
      - {series: 'cluster_slurm_node_in_service{node="g1"}', values: 1x19 stale}
      - {series: 'cluster_slurm_node_in_service{node="asleep"}', values: 1x19 stale}
      - {series: 'cluster_slurm_node_gpus{node="g1"}', values: 4x19 stale}
      - {series: 'cluster_slurm_node_gpus{node="asleep"}', values: 4x19 stale}
      - {series: 'cluster_slurm_node_state{node="asleep", state="asleep"}', values: _x10 1x9 stale}
    alert_rule_test:
      - {alertname: GPUNodeSilent, eval_time: 29m}
      - alertname: GPUNodeSilent
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, node: g1}
            exp_annotations: {summary: "No GPU readings have come from g1 for 15 minutes, and it is not powered down."}

  - name: InfluxDB is away from minute 20 to 50
    interval: 1m
    input_series:
      - {series: 'cluster_exporter_delivery_backlog_points{host="head"}', values: 0x20 100+100x29 0x9}
    alert_rule_test:
      - {alertname: SpoolGrowing, eval_time: 35m}
      - alertname: SpoolGrowing
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, host: head}
            exp_annotations: {summary: "Unsent points pile up on head: run cluster-exporter status there."}
      - {alertname: SpoolGrowing, eval_time: 52m}
