# Copy env.example to .env and fill it in. Then: docker compose up --detach --scale worker=3
name: towpath

x-temporal-database: &temporal-database
  SQL_PLUGIN: postgres12
  SQL_HOST: temporal-db
  SQL_PORT: "5432"
  SQL_USER: temporal
  SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?choose one}

x-postgres: &postgres
  image: postgres:17
  restart: unless-stopped
  healthcheck:
    test: [CMD, pg_isready, --host, 127.0.0.1]
    interval: 2s
    retries: 60

services:
  temporal-db:
    <<: *postgres
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DB_PASSWORD:?choose one}
    volumes: [temporal-db:/var/lib/postgresql/data]
    networks: [temporal]

  towpath-db:
    <<: *postgres
    environment:
      POSTGRES_USER: towpath
      POSTGRES_PASSWORD: ${TOWPATH_DB_PASSWORD:?choose one}
    volumes: [towpath-db:/var/lib/postgresql/data]
    ports: ["127.0.0.1:5433:5432"]

  schema:
    image: temporalio/admin-tools:1.31.0
    environment: *temporal-database
    depends_on: {temporal-db: {condition: service_healthy}}
    networks: [temporal]
    entrypoint: [sh, -ec]
    command:
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --db $${pair%:*}"
          $$tool create-database || true
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$${pair#*:}/versioned"
        done

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: temporal-db
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?choose one}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/towpath.yaml
    volumes: [./temporal.yaml:/etc/temporal/config/dynamicconfig/towpath.yaml:ro]
    depends_on: {schema: {condition: service_completed_successfully}}
    networks: [default, temporal]
    ports: ["127.0.0.1:7233:7233"]

  namespace:
    image: temporalio/admin-tools:1.31.0
    environment: {TEMPORAL_ADDRESS: "temporal:7233"}
    depends_on: [temporal]
    entrypoint: [sh, -c]
    command:
      - |
        until temporal operator namespace describe --namespace default; do
          temporal operator namespace create --namespace default --retention 30d
          sleep 2
        done

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment: {TEMPORAL_ADDRESS: "temporal:7233"}
    depends_on: [temporal]
    ports: ["127.0.0.1:8233:8080"]

  migrate:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: towpath-worker
    command: [migrate]
    environment:
      TOWPATH_DATABASE_URL: &database postgresql://towpath:${TOWPATH_DB_PASSWORD:?choose one}@towpath-db/towpath
    depends_on: {towpath-db: {condition: service_healthy}}

  worker:
    image: towpath-worker
    pull_policy: never
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TOWPATH_DATABASE_URL: *database
      TOWPATH_MIGRATE: "false"
      # Commands get the package registries through a proxy, and no route to Temporal or Postgres.
      TOWPATH_NETWORK: packages
      TOWPATH_DRAIN_SECONDS: "120"
      ANTHROPIC_API_KEY:
      GITHUB_TOKEN:
    # Any other setting, such as TOWPATH_WEBHOOK_URL.
    env_file: [{path: worker.env, required: false}]
    volumes: [files:/var/lib/towpath-home/files]
    depends_on:
      namespace: {condition: service_completed_successfully}
      migrate: {condition: service_completed_successfully}
    stop_grace_period: 135s
    cap_drop: [ALL]
    # Docker's defaults forbid the user namespaces and the fresh /proc that the sandbox makes.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined, no-new-privileges]

networks:
  temporal: {internal: true}

volumes:
  temporal-db:
  towpath-db:
  files:
