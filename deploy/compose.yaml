# A server, two workers, PostgreSQL and Temporal on one machine. docs/how-to/deployment.md says what to put in deploy/.env.
name: mendflow

x-mendflow: &mendflow
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  stop_grace_period: 45s  # attempts in flight get 30
  environment:
    MENDFLOW_STORE: postgresql://mendflow@postgres/mendflow
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    MENDFLOW_TEMPORAL: temporal:7233
    MENDFLOW_KEY: ${MENDFLOW_KEY:?set it in deploy/.env}
    MENDFLOW_TOKEN: ${MENDFLOW_TOKEN:?set it in deploy/.env}
  user: ${PROJECT_OWNER:-1000:1000}  # it writes .mendflow/ and the console's edits into the project
  volumes:
    - ${PROJECT:?set it in deploy/.env}:/project
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_healthy}

services:
  server:
    <<: *mendflow
    ports: ["127.0.0.1:8420:8420"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8420/healthz')"]

  worker:
    <<: *mendflow
    command: [worker]
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mendflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=mendflow], interval: 2s, retries: 30}

  # Temporal's development server. It holds nothing that the store does not, so it needs no volume.
  temporal:
    image: temporalio/temporal:1.9.1
    restart: unless-stopped
    command: [server, start-dev, --ip=0.0.0.0, --db-filename=/tmp/temporal.db]
    ports: ["127.0.0.1:8233:8233"]
    healthcheck: {test: [CMD, temporal, operator, cluster, health], interval: 2s, retries: 30}

volumes:
  postgres:
