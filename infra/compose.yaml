# Copy .env.example to .env, set its secrets, then: docker compose -f infra/compose.yaml up --build
name: tokenloom

x-tokenloom: &tokenloom
  image: tokenloom:local
  pull_policy: never  # the service `prefect` builds it, once
  restart: unless-stopped
  environment: &settings
    PREFECT_API_URL: http://prefect:4200/api
    TOKENLOOM_STORE: s3://tokenloom/store
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: tokenloom
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in infra/.env}
    AWS_EC2_METADATA_DISABLED: "true"
  depends_on:
    prefect: {condition: service_healthy}
    buckets: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:16.6-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -U, prefect]
      interval: 5s
      retries: 20

  prefect:
    <<: *tokenloom
    build: {context: .., dockerfile: infra/Dockerfile}
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_API_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_UI_STATIC_DIRECTORY: /home/tokenloom/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -s3 -s3.port=9000 -s3.ip.bind=0.0.0.0 -ip=127.0.0.1 -ip.bind=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=1024 -master.peers=none -master.telemetry=false
    environment:
      AWS_ACCESS_KEY_ID: tokenloom
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET}
    volumes: [s3:/data]
    ports: ["127.0.0.1:9000:9000"]

  buckets:
    <<: *tokenloom
    restart: on-failure
    command: [python, -c, "import s3fs; [s3fs.S3FileSystem().makedirs(it, exist_ok=True) for it in ('corpora', 'tokenloom')]"]
    depends_on: [s3]

  worker:
    <<: *tokenloom
    command: prefect worker start --pool tokenloom --type process --install-policy never
    environment:
      <<: *settings
      PREFECT_UI_URL: http://127.0.0.1:4200  # for the dashboard's links
    volumes: ["../deployments/domains:/home/tokenloom/domains:ro"]

  dask:
    <<: *tokenloom
    command: dask scheduler --no-dashboard

  dask-worker:
    <<: *tokenloom
    # Dask would otherwise allow one core's share of the machine's memory, and a task can need 1 GB.
    command: dask worker tcp://dask:8786 --nthreads 1 --memory-limit 2GB --no-dashboard
    deploy: {replicas: 2}

  dashboard:
    <<: *tokenloom
    command: tokenloom dashboard --host 0.0.0.0
    environment:
      <<: *settings
      TOKENLOOM_DASHBOARD_TOKEN: ${DASHBOARD_TOKEN:?set it in infra/.env}
    ports: ["127.0.0.1:8787:8787"]

volumes:
  postgres:
  s3:
