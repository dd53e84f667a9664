# Alert rules, for /etc/grafana/provisioning/alerting/. They need the data source whose uid is cluster-exporter.
# Each rule's limit is the number under `params`. This file is generated; a site edits its own copy.
apiVersion: 1
groups:
- orgId: 1
  name: cluster-exporter
  folder: Cluster
  interval: 1m
  rules:
  - uid: cluster-exporter-nodes-failed
    title: Nodes failed
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-nodes
    panelId: 2051
    labels:
      severity: warning
    annotations:
      summary: '{{ .Labels.node }} is out of service by a fault.'
      __dashboardUid__: cluster-exporter-nodes
      __panelId__: '2051'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "failed" AS "value" FROM (SELECT last("failed") AS "failed" FROM "slurm_node" WHERE time > now()
          - 15m AND time <= now() GROUP BY "cluster", "node") WHERE "failed" > 0 GROUP BY "cluster", "node"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-room-hot
    title: Room hot
    condition: C
    for: 2m
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-room
    panelId: 29084
    labels:
      severity: critical
    annotations:
      summary: '{{ .Labels.room }} was at {{ .Values.B }} °C at its last reading.'
      __dashboardUid__: cluster-exporter-room
      __panelId__: '29084'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT last("value") AS "value" FROM "room_temperature" WHERE time > now() - 2d AND time <= now() GROUP
          BY "cluster", "room"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 32
  - uid: cluster-exporter-gpu-failed
    title: GPU failed
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-gpus
    panelId: 37300
    labels:
      severity: warning
    annotations:
      summary: '{{ .Labels.node }} has a lost, missing or faulty GPU or driver.'
      __dashboardUid__: cluster-exporter-gpus
      __panelId__: '37300'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "bad" AS "value" FROM (SELECT 1 - last("ok") AS "bad" FROM "gpu_node" WHERE "reachable" = 1 AND
          time > now() - 15m AND time <= now() GROUP BY "cluster", "node") WHERE "bad" > 0 GROUP BY "cluster", "node"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-gpu-xid
    title: GPU hardware Xid
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-gpus
    panelId: 20450
    labels:
      severity: warning
    annotations:
      summary: '{{ .Labels.uuid }} in {{ .Labels.node }} had Xid {{ .Labels.code }} in the last hour.'
      __dashboardUid__: cluster-exporter-gpus
      __panelId__: '20450'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT max("critical") AS "value" FROM "gpu_xid" WHERE time > now() - 1h AND time <= now() GROUP BY "cluster",
          "node", "uuid", "code"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-gpu-idle
    title: GPU idle for hours
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-gpus
    panelId: 54023
    labels:
      severity: info
    annotations:
      summary: Job {{ printf "%.0f" .Values.E.Value }}{{ if .Labels.user }} of {{ .Labels.user }}{{ end }} has left a
        GPU idle for {{ printf "%.1f" .Values.B.Value }} hours.
      __dashboardUid__: cluster-exporter-gpus
      __panelId__: '54023'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "idle_for" / 3600 AS "value" FROM (SELECT last("idle_for") AS "idle_for", "job_id" FROM "gpu_jobs_idle"
          WHERE time > now() - 15m AND time <= now() GROUP BY "cluster", "user", "slot", "reporter") WHERE "idle_for"
          / 3600 > 0 GROUP BY "cluster", "user", "slot", "reporter"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: D
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: D
        query: SELECT "job_id" AS "value" FROM (SELECT last("idle_for") AS "idle_for", "job_id" FROM "gpu_jobs_idle" WHERE
          time > now() - 15m AND time <= now() GROUP BY "cluster", "user", "slot", "reporter") WHERE "job_id" > 0 GROUP
          BY "cluster", "user", "slot", "reporter"
        rawQuery: true
        resultFormat: time_series
    - refId: E
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: E
        type: reduce
        expression: D
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 3
  - uid: cluster-exporter-silent
    title: Exporter silent
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-health
    panelId: 12755
    labels:
      severity: critical
    annotations:
      summary: 'Nothing has come from {{ .Labels.host }} for 15 minutes: run cluster-exporter status there.'
      __dashboardUid__: cluster-exporter-health
      __panelId__: '12755'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "silent" AS "value" FROM (SELECT min("silent") AS "silent", "skipped" FROM (SELECT "skipped" * 0
          + 0 AS "silent", "skipped" FROM (SELECT last("skipped") AS "skipped" FROM "exporter_collector" WHERE ("collector"
          = 'slurm' OR "collector" = 'room') AND time > now() - 15m AND time <= now() GROUP BY "cluster", "host") GROUP
          BY "cluster", "host"), (SELECT "skipped" * 0 + 1 AS "silent", "skipped" FROM (SELECT last("skipped") AS "skipped"
          FROM "exporter_collector" WHERE ("collector" = 'slurm' OR "collector" = 'room') AND time > now() - 2d AND time
          <= now() GROUP BY "cluster", "host") GROUP BY "cluster", "host") GROUP BY "cluster", "host") WHERE "silent"
          > 0 GROUP BY "cluster", "host"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-gpu-silent
    title: GPU node silent
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-health
    panelId: 12755
    labels:
      severity: warning
    annotations:
      summary: No GPU readings have come from {{ .Labels.node }} for 15 minutes, and it is not powered down.
      __dashboardUid__: cluster-exporter-health
      __panelId__: '12755'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "silent" AS "value" FROM (SELECT min("silent") AS "silent", "ok" FROM (SELECT "ok" * 0 + 0 AS "silent",
          "ok" FROM (SELECT last("ok") AS "ok" FROM "gpu_node" WHERE time > now() - 15m AND time <= now() GROUP BY "cluster",
          "node") GROUP BY "cluster", "node"), (SELECT "ok" * 0 + 1 AS "silent", "ok" FROM (SELECT last("ok") AS "ok"
          FROM "gpu_node" WHERE time > now() - 2d AND time <= now() GROUP BY "cluster", "node") GROUP BY "cluster", "node")
          GROUP BY "cluster", "node") WHERE "silent" > 0 GROUP BY "cluster", "node"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: D
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: D
        query: SELECT "expected" AS "value" FROM (SELECT "gpus_total" * 0 + 0 AS "expected" FROM (SELECT last("in_service")
          AS "in_service", "state", "gpus_total" FROM "slurm_node" WHERE time > now() - 2d AND time <= now() GROUP BY
          "cluster", "node") WHERE ("in_service" = 0 OR "state" = 'asleep') AND "gpus_total" > 0 GROUP BY "cluster", "node"),
          (SELECT "gpus_total" * 0 + 1 AS "expected" FROM (SELECT last("in_service") AS "in_service", "state", "gpus_total"
          FROM "slurm_node" WHERE time > now() - 2d AND time <= now() GROUP BY "cluster", "node") WHERE "in_service" =
          1 AND "state" != 'asleep' AND "gpus_total" > 0 GROUP BY "cluster", "node") GROUP BY "cluster", "node"
        rawQuery: true
        resultFormat: time_series
    - refId: E
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: E
        type: reduce
        expression: D
        reducer: last
    - refId: F
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: F
        type: math
        expression: $B * $E
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: F
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-collector
    title: Collector failing
    condition: C
    for: 10m
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-health
    panelId: 46016
    labels:
      severity: critical
    annotations:
      summary: 'The {{ .Labels.collector }} collector on {{ .Labels.host }} fails, so its data is missing: run cluster-exporter
        check there.'
      __dashboardUid__: cluster-exporter-health
      __panelId__: '46016'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "bad" AS "value" FROM (SELECT 1 - last("ok") AS "bad" FROM "exporter_collector" WHERE "collector"
          =~ /^(slurm|room|accounting|fairshare|job_usage|rollup)$/ AND time > now() - 15m AND time <= now() GROUP BY
          "cluster", "host", "collector", "room") WHERE "bad" > 0 GROUP BY "cluster", "host", "collector", "room"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-gpu-collector
    title: GPU collector failing
    condition: C
    for: 15m
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-health
    panelId: 46016
    labels:
      severity: warning
    annotations:
      summary: 'The exporter on {{ .Labels.host }} can read no GPU: run cluster-exporter check there.'
      __dashboardUid__: cluster-exporter-health
      __panelId__: '46016'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "bad" AS "value" FROM (SELECT 1 - last("ok") AS "bad" FROM "exporter_collector" WHERE "collector"
          = 'gpu' AND time > now() - 15m AND time <= now() GROUP BY "cluster", "host") WHERE "bad" > 0 GROUP BY "cluster",
          "host"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-backlog
    title: Spool growing
    condition: C
    for: 15m
    noDataState: OK
    execErrState: Error
    isPaused: false
    dashboardUid: cluster-exporter-health
    panelId: 77848
    labels:
      severity: warning
    annotations:
      summary: 'Unsent points pile up on {{ .Labels.host }}: run cluster-exporter status there.'
      __dashboardUid__: cluster-exporter-health
      __panelId__: '77848'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "growth" AS "value" FROM (SELECT last("backlog_points") - first("backlog_points") AS "growth" FROM
          "exporter_delivery" WHERE time > now() - 15m AND time <= now() GROUP BY "cluster", "host") WHERE "growth" >
          0 GROUP BY "cluster", "host"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-nodes-failed-count
    title: Nodes failed (count only)
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    isPaused: true
    dashboardUid: cluster-exporter-nodes
    panelId: 14735
    labels:
      severity: warning
    annotations:
      summary: 'Nodes out of service by a fault: {{ .Values.B }}.'
      __dashboardUid__: cluster-exporter-nodes
      __panelId__: '14735'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT last("failed") AS "value" FROM "slurm_nodes" WHERE "scope" = 'cluster' AND time > now() - 15m AND
          time <= now() GROUP BY "cluster"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: cluster-exporter-gpu-exporter-silent
    title: GPU exporter silent
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    isPaused: true
    dashboardUid: cluster-exporter-health
    panelId: 35710
    labels:
      severity: warning
    annotations:
      summary: Nothing has come from {{ .Labels.host }} for 15 minutes. It may be powered down.
      __dashboardUid__: cluster-exporter-health
      __panelId__: '35710'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "silent" AS "value" FROM (SELECT min("silent") AS "silent", "skipped" FROM (SELECT "skipped" * 0
          + 0 AS "silent", "skipped" FROM (SELECT last("skipped") AS "skipped" FROM "exporter_collector" WHERE "collector"
          = 'gpu' AND time > now() - 15m AND time <= now() GROUP BY "cluster", "host") GROUP BY "cluster", "host"), (SELECT
          "skipped" * 0 + 1 AS "silent", "skipped" FROM (SELECT last("skipped") AS "skipped" FROM "exporter_collector"
          WHERE "collector" = 'gpu' AND time > now() - 2d AND time <= now() GROUP BY "cluster", "host") GROUP BY "cluster",
          "host") GROUP BY "cluster", "host") WHERE "silent" > 0 GROUP BY "cluster", "host"
        rawQuery: true
        resultFormat: time_series
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
