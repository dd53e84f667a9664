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
    labels:
      severity: warning
    annotations:
      summary: 'Nodes out of service by a fault: {{ .Values.B }}. The Nodes dashboard names them.'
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
  - uid: cluster-exporter-room-hot
    title: Room hot
    condition: C
    for: 2m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: '{{ .Labels.room }} is at {{ .Values.B }} °C.'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT last("value") AS "value" FROM "room_temperature" WHERE time > now() - 1h AND time <= now() GROUP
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
    labels:
      severity: warning
    annotations:
      summary: '{{ .Labels.node }} has a lost, missing or faulty GPU or driver. The GPU dashboard says which.'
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
    labels:
      severity: warning
    annotations:
      summary: '{{ .Labels.uuid }} in {{ .Labels.node }} had Xid {{ .Labels.code }} in the last hour.'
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
    labels:
      severity: info
    annotations:
      summary: GPU {{ .Labels.idx }} of {{ .Labels.node }} has been held and idle for {{ printf "%.1f" .Values.B.Value
        }} hours. The GPU dashboard names the job.
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "hours" AS "value" FROM (SELECT max("idle_for") / 3600 AS "hours" FROM (SELECT last("idle") AS "idle",
          "idle_for" AS "idle_for" FROM "gpu_job" WHERE time > now() - 15m AND time <= now() GROUP BY "cluster", "node",
          "idx", "view") GROUP BY "cluster", "node", "idx") WHERE "hours" > 0 GROUP BY "cluster", "node", "idx"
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
            - 3
  - uid: cluster-exporter-silent
    title: Exporter silent
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: 'Nothing has come from {{ .Labels.host }} for 15 minutes: run cluster-exporter status there.'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "silent" AS "value" FROM (SELECT min("silent") AS "silent" FROM (SELECT last("skipped") * 0 + 1
          AS "silent" FROM "exporter_collector" WHERE ("collector" = 'slurm' OR "collector" = 'room') AND time > now()
          - 2d AND time <= now() GROUP BY "cluster", "host"), (SELECT last("skipped") * 0 AS "silent" FROM "exporter_collector"
          WHERE ("collector" = 'slurm' OR "collector" = 'room') AND time > now() - 15m AND time <= now() GROUP BY "cluster",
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
  - uid: cluster-exporter-gpu-silent
    title: GPU exporter silent or failing
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: No GPU readings have come from {{ .Labels.host }} for 15 minutes. It may be powered down.
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "silent" AS "value" FROM (SELECT min("silent") AS "silent" FROM (SELECT last("skipped") * 0 + 1
          AS "silent" FROM "exporter_collector" WHERE "collector" = 'gpu' AND time > now() - 2d AND time <= now() GROUP
          BY "cluster", "host"), (SELECT last("skipped") * 0 AS "silent" FROM "exporter_collector" WHERE "collector" =
          'gpu' AND "ok" = 1 AND time > now() - 15m AND time <= now() GROUP BY "cluster", "host") GROUP BY "cluster",
          "host") WHERE "silent" > 0 GROUP BY "cluster", "host"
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
  - uid: cluster-exporter-collector
    title: Collector failing
    condition: C
    for: 10m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: 'The {{ .Labels.collector }} collector on {{ .Labels.host }} fails, so the rules that need it are blind:
        run cluster-exporter check there.'
    data:
    - refId: A
      datasourceUid: cluster-exporter
      relativeTimeRange:
        from: 900
        to: 0
      model:
        refId: A
        query: SELECT "bad" AS "value" FROM (SELECT 1 - last("ok") AS "bad" FROM "exporter_collector" WHERE ("collector"
          = 'slurm' OR "collector" = 'room') AND time > now() - 15m AND time <= now() GROUP BY "cluster", "host", "collector",
          "room") WHERE "bad" > 0 GROUP BY "cluster", "host", "collector", "room"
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
    title: Backlog growing
    condition: C
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: 'The spool on {{ .Labels.host }} grows: run cluster-exporter status there.'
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
