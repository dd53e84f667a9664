# InfluxDB 2, 3 or Cloud, with a token that may read. Put this or influxdb-password.yaml, not both, in
# /etc/grafana/provisioning/datasources/, and the three variables in Grafana's environment.
apiVersion: 1

datasources:
  - name: cluster-exporter
    uid: cluster-exporter # the alert rules name it
    type: influxdb
    access: proxy
    url: $INFLUXDB_URL
    jsonData:
      version: InfluxQL
      dbName: $INFLUXDB_DATABASE # the bucket
      httpMode: POST
      timeInterval: 1m
      httpHeaderName1: Authorization
      tlsAuthWithCACert: true
    secureJsonData:
      httpHeaderValue1: Token $INFLUXDB_TOKEN
      # This file must exist, or Grafana will not start. If the system trusts the server's certificate,
      # delete the next line and tlsAuthWithCACert.
      tlsCACert: $__file{/etc/grafana/influxdb-ca.pem}
