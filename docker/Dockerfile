# From the top of the repository: docker build -f docker/Dockerfile -t cluster-exporter .
ARG BASE=docker.io/library/python:3.13.18-slim-trixie

FROM ${BASE} AS build
COPY . /source
RUN umask 022 \
 && python3 -m venv /opt/cluster-exporter \
 && /opt/cluster-exporter/bin/pip install --no-cache-dir --constraint /source/requirements-dev.txt /source \
 && /opt/cluster-exporter/bin/pip uninstall --yes pip

FROM ${BASE}
RUN groupadd --gid 10001 cluster-exporter \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/cluster-exporter --shell /usr/sbin/nologin cluster-exporter \
 && install -d -m 750 -o 10001 -g 10001 /var/lib/cluster-exporter
COPY --from=build /opt/cluster-exporter /opt/cluster-exporter
ENV PATH=/opt/cluster-exporter/bin:/usr/local/bin:/usr/bin:/bin STATE_DIRECTORY=/var/lib/cluster-exporter
USER 10001:10001
VOLUME /var/lib/cluster-exporter
ENTRYPOINT ["cluster-exporter"]
