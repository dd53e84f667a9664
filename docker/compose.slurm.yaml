# The same stack on a real cluster, through slurmrestd. Edit slurm.toml, add SLURM_JWT to .env, and then:
#   docker compose -f compose.yaml -f compose.slurm.yaml up --build --detach
name: cluster-exporter # so its volumes are not the demo's

services:
  exporter:
    command: ["--config", "/etc/cluster-exporter/config.toml"]
    environment:
      SLURM_JWT: ${SLURM_JWT:?add the line that scontrol token prints to .env}
    volumes:
      - ./slurm.toml:/etc/cluster-exporter/config.toml:ro,z
