# See docs/deployment.md. Put POSTGRES_PASSWORD and any TUWEN_* or AWS_* settings in .env.

x-tuwen: &tuwen
  build: {context: ., target: cpu}
  env_file: [{path: .env, required: false}]
  environment:
    TUWEN_DATABASE_URL: postgresql://tuwen@postgres/tuwen
    PGPASSWORD: ${POSTGRES_PASSWORD:?Choose one, and put it in .env}
    # So that a .env which also serves the host cannot lead outside the volumes.
    TUWEN_DATA_DIR: /data
    TUWEN_CACHE_DIR: /cache/tuwen
  volumes: [data:/data, cache:/cache]
  depends_on:
    postgres: {condition: service_healthy}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

x-api: &api
  <<: *tuwen
  command: serve --host 0.0.0.0 --no-worker

x-worker: &worker
  <<: *tuwen
  command: worker
  healthcheck: {disable: true}

services:
  api:
    <<: *api
    ports: ["127.0.0.1:8000:8000"]

  worker: *worker

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: tuwen
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose one, and put it in .env}
    command: postgres -c max_connections=400
    shm_size: 256m
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U tuwen
      interval: 5s
      retries: 30
    restart: unless-stopped

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: ., target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  replica:
    <<: *api
    profiles: [scale-out]
    ports: ["127.0.0.1:8001-8009:8000"]
    deploy: {replicas: 2}

  more-workers:
    <<: *worker
    profiles: [scale-out]
    deploy: {replicas: 1}

volumes:
  data:
  cache:
  postgres:
