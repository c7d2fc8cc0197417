# From the repository's root: docker build -f deploy/Dockerfile -t towpath-worker .
# It has every extra but `testing`. Your projects' toolchains, agent programs and Chromium go in
# an image of your own that is FROM this one.
ARG BASE=python:3.11-slim-bookworm
FROM $BASE AS build
COPY . /source
RUN python3 -m venv /opt/towpath \
 && /opt/towpath/bin/pip install --no-cache-dir -c /source/requirements.lock \
    "/source[acp,bedrock,browser,data,encryption,mcp,openai,telemetry,vertex]"

FROM $BASE
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git git-lfs openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home towpath \
 && install -d -o towpath -g towpath -m 700 /var/lib/towpath-home /var/lib/towpath-home/files
COPY --from=build /opt/towpath /opt/towpath
RUN ln -s /opt/towpath/bin/towpath /usr/local/bin/towpath
# With `packages`, commands have no route, and so cannot reach the Temporal and Postgres that the worker can.
ENV TOWPATH_HOME=/var/lib/towpath-home \
    TOWPATH_NETWORK=packages \
    TOWPATH_HEALTH_ADDRESS=0.0.0.0:8080 \
    TOWPATH_METRICS_ADDRESS=0.0.0.0:9464
USER 10001
HEALTHCHECK --start-period=30s CMD ["curl", "-fsS", "http://127.0.0.1:8080/ready"]
ENTRYPOINT ["tini", "--", "towpath"]
CMD ["worker"]
