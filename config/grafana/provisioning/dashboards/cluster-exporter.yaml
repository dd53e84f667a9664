# For /etc/grafana/provisioning/dashboards/. To change a dashboard, save a copy of it.
apiVersion: 1

providers:
  - name: cluster-exporter
    folder: Cluster
    type: file
    allowUiUpdates: false
    options:
      path: /var/lib/grafana/dashboards/cluster-exporter
