# InfluxDB 1, with a user that may read. Put this or influxdb-token.yaml, not both, in
# /etc/grafana/provisioning/datasources/, and the four variables in Grafana's environment.
apiVersion: 1

datasources:
  - name: cluster-exporter
    uid: cluster-exporter # the alert rules name it
    type: influxdb
    access: proxy
    url: $INFLUXDB_URL
    user: $INFLUXDB_USER
    jsonData:
      version: InfluxQL
      dbName: $INFLUXDB_DATABASE
      httpMode: POST
      timeInterval: 1m
    secureJsonData:
      password: $INFLUXDB_PASSWORD
