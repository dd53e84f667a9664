# InfluxDB, Grafana and the exporter, on the demo cluster. In this folder:
#   ./make-passwords && docker compose up --build --detach
# Grafana is then at http://localhost:3000, for admin with GRAFANA_PASSWORD from .env.
name: cluster-exporter-demo

services:
  influxdb:
    image: docker.io/library/influxdb:1.12.4
    restart: unless-stopped
    ports: ["127.0.0.1:${INFLUXDB_PORT:-8086}:8086"]
    environment: # the database and its users are made at the first start only
      INFLUXDB_DB: cluster
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_DATA_QUERY_LOG_ENABLED: "false"
      INFLUXDB_REPORTING_DISABLED: "true"
      INFLUXDB_ADMIN_USER: admin
      INFLUXDB_ADMIN_PASSWORD: ${INFLUXDB_ADMIN_PASSWORD:?run ./make-passwords first}
      INFLUXDB_WRITE_USER: exporter
      INFLUXDB_WRITE_USER_PASSWORD: ${INFLUXDB_WRITE_PASSWORD:?run ./make-passwords first}
      INFLUXDB_READ_USER: reader
      INFLUXDB_READ_USER_PASSWORD: ${INFLUXDB_READ_PASSWORD:?run ./make-passwords first}
    volumes: ["influxdb:/var/lib/influxdb"]

  grafana:
    image: docker.io/grafana/grafana:12.4.15
    restart: unless-stopped
    depends_on: [influxdb]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-passwords first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/cluster-exporter/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      INFLUXDB_URL: http://influxdb:8086
      INFLUXDB_DATABASE: cluster
      INFLUXDB_USER: reader
      INFLUXDB_PASSWORD: ${INFLUXDB_READ_PASSWORD:?run ./make-passwords first}
    volumes:
      - grafana:/var/lib/grafana
      - ../config/grafana/dashboards:/var/lib/grafana/dashboards/cluster-exporter:ro,z
      - ../config/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ../config/grafana/provisioning/datasources/influxdb-password.yaml:/etc/grafana/provisioning/datasources/influxdb.yaml:ro,z

  exporter:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    depends_on: [influxdb] # until it answers, the demo exits and is started again
    command: ["--demo", "--history", "7d", "--config", "/etc/cluster-exporter/config.toml"]
    hostname: exporter # the `host` tag, which would otherwise change with each new container
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      INFLUXDB_WRITE_PASSWORD: ${INFLUXDB_WRITE_PASSWORD:?run ./make-passwords first}
      INFLUXDB_READ_PASSWORD: ${INFLUXDB_READ_PASSWORD:?run ./make-passwords first}
    volumes:
      - state:/var/lib/cluster-exporter
      - ./demo.toml:/etc/cluster-exporter/config.toml:ro,z

volumes:
  influxdb:
  grafana:
  state:
