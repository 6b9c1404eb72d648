# See docs/deployment.md. It needs MASKGOV_HOST and POSTGRES_PASSWORD, best in a file .env beside this one.
name: maskgov

x-maskgov: &maskgov
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  env_file:
    - {path: .env, required: false}
  environment:
    DATABASE_URL: postgresql://maskgov:${POSTGRES_PASSWORD:?Set it to letters and digits}@database/maskgov
    CELERY_BROKER_URL: redis://broker/0
    MASKGOV_URL: https://${MASKGOV_HOST:?Set it to the name that people will use}
    MASKGOV_FILE_ROOTS: ${MASKGOV_FILE_ROOTS:-/srv/files}
    MASKGOV_LOG_FORMAT: ${MASKGOV_LOG_FORMAT:-json}
  volumes:
    - home:/var/lib/maskgov # the keys and the audit checkpoints
    - files:/srv/files
  depends_on:
    database: {condition: service_healthy}
    broker: {condition: service_healthy}

services:
  web:
    <<: *maskgov
    command: serve --only web --host 0.0.0.0
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 60s

  worker:
    <<: *maskgov
    command: serve --only worker
    deploy: {replicas: 2}

  scheduler:
    <<: *maskgov
    command: serve --only scheduler

  proxy:
    image: caddy:2
    restart: unless-stopped
    command: caddy reverse-proxy --from https://${MASKGOV_HOST} --to web:8000
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]

  database:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: maskgov, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=maskgov]
      interval: 5s

  broker:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # the database says what is to be done, so messages may be lost
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes: {home: {}, files: {}, database: {}, certificates: {}}
