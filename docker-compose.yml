# A whole corevault on one machine: `docker compose up --build --wait`. See docs/cluster.md.
name: corevault

x-confined: &confined
  user: "10001:10001"
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # rotates

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-health: &health
  interval: 5s
  timeout: 10s
  start_period: 5m

x-store: &store
  <<: *confined
  build:
    <<: *build
    target: store
    args:
      MINIO_IMAGE: ${MINIO_IMAGE:-conda-minio}
  entrypoint: [minio]
  command: [server, --quiet, --address, "0.0.0.0:9000", /cluster/store/data]
  environment:
    HOME: /cluster/store
    # Given a user and no password, MinIO stops. Given neither, it would take its well-known defaults.
    MINIO_ROOT_USER: corevault
    MINIO_ROOT_PASSWORD_FILE: /cluster/store/password
    MINIO_BROWSER: "off"
    MINIO_UPDATE: "off"
    MINIO_CALLHOME_ENABLE: "off"
  networks: [stores]
  depends_on:
    passwords: {condition: service_completed_successfully}
  healthcheck:
    <<: *health
    test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:9000/minio/health/cluster"]

x-environment: &environment
  COREVAULT_VAULT: /cluster/config/vault
  COREVAULT_KEY_FILE: /cluster/key/vault.key
  AWS_SHARED_CREDENTIALS_FILE: /cluster/config/aws-credentials
  PGPASSFILE: /cluster/config/pgpass

x-service: &service
  <<: *confined
  build: {<<: *build, target: services}
  environment: *environment
  volumes: ["config:/cluster/config:ro", "key:/cluster/key:ro"]
  tmpfs: [/tmp]
  networks: [default, stores, catalog]
  depends_on:
    setup: {condition: service_completed_successfully}
  stop_grace_period: 40s # running requests get 30
  healthcheck:
    <<: *health
    test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:8000/readyz"]

services:
  passwords:
    <<: *confined
    restart: "no"
    build: {<<: *build, target: services}
    command: [python, /cluster/deploy/make_passwords.py, /cluster/servers]
    environment: *environment
    network_mode: none
    volumes:
      - config:/cluster/config
      - catalog:/cluster/servers/catalog
      - store-1:/cluster/servers/store-1
      - store-2:/cluster/servers/store-2
      - store-3:/cluster/servers/store-3
      - store-4:/cluster/servers/store-4
      - store-5:/cluster/servers/store-5

  store-1: {<<: *store, volumes: ["store-1:/cluster/store"]}
  store-2: {<<: *store, volumes: ["store-2:/cluster/store"]}
  store-3: {<<: *store, volumes: ["store-3:/cluster/store"]}
  store-4: {<<: *store, volumes: ["store-4:/cluster/store"]}
  store-5: {<<: *store, volumes: ["store-5:/cluster/store"]}

  catalog:
    <<: *confined
    build: {<<: *build, target: catalog}
    command:
      - sh
      - /cluster/deploy/start-catalog.sh
      - /cluster/catalog
      - --listen_addresses=0.0.0.0
      - --port=5432
      - --unix_socket_directories=
      - --max_connections=300 # a replica takes up to 20
      # A failed statement's text and details may hold image names.
      - --log_error_verbosity=terse
      - --log_min_error_statement=panic
    volumes: ["catalog:/cluster/catalog"]
    networks: [catalog]
    shm_size: 256mb
    stop_signal: SIGINT # at SIGTERM, PostgreSQL waits for its clients to leave
    depends_on:
      passwords: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=corevault, --dbname=postgres]

  # Also where an operator's commands run, as it alone may write the key and the config.
  setup:
    <<: *confined
    restart: "no"
    build: {<<: *build, target: services}
    command:
      - python
      - /cluster/deploy/make_vault.py
      - --catalog=postgresql://corevault@catalog:5432/postgres
      - --store=s3:http://store-1:9000/shards?profile=store-1
      - --store=s3:http://store-2:9000/shards?profile=store-2
      - --store=s3:http://store-3:9000/shards?profile=store-3
      - --store=s3:http://store-4:9000/shards?profile=store-4
      - --store=s3:http://store-5:9000/shards?profile=store-5
    environment: *environment
    volumes: ["config:/cluster/config", "key:/cluster/key"]
    networks: [default, stores, catalog]
    depends_on:
      catalog: {condition: service_healthy}
      # Started, not healthy: once the vault exists, a broken store must not keep the rest down.
      store-1: {condition: service_started}
      store-2: {condition: service_started}
      store-3: {condition: service_started}
      store-4: {condition: service_started}
      store-5: {condition: service_started}

  ingest:
    <<: *service
    command: [corevault, serve, --host=0.0.0.0, --port=8000, --service=ingest]

  reconstruction:
    <<: *service
    build:
      <<: *build
      target: reconstruction
      args:
        MODEL: ${COREVAULT_MODEL:-timm/resnet18.a1_in1k}
        TORCH_INDEX: ${TORCH_INDEX:-}
    command:
      - corevault
      - serve
      - --host=0.0.0.0
      - --port=8000
      - --service=reconstruction
      - --service=console
      - --model=${COREVAULT_MODEL:-timm/resnet18.a1_in1k}
    environment:
      <<: *environment
      HF_HUB_OFFLINE: "1" # the image holds the model

  audit:
    <<: *service
    command: [corevault, serve, --host=0.0.0.0, --port=8000, --service=audit]

  proxy:
    <<: *confined
    build: {<<: *build, target: proxy}
    command: [nginx, -e, stderr, -c, /cluster/deploy/nginx.conf]
    ports: ["127.0.0.1:${COREVAULT_PORT:-8000}:8000"]
    stop_signal: SIGQUIT # lets running requests finish
    stop_grace_period: 40s
    depends_on: [ingest, reconstruction, audit]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:8000/readyz"]

networks:
  stores: {internal: true}
  catalog: {internal: true}

volumes:
  key:
  config:
  catalog:
  store-1:
  store-2:
  store-3:
  store-4:
  store-5:
