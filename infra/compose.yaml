# MLflow on PostgreSQL, with SeaweedFS as S3. From the top folder:
#   ./run python infra/services.py --host ADDRESS --secrets-only
#   docker compose --file infra/compose.yaml --env-file infra/state/server.env up --detach
name: zerodiff

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run infra/services.py --secrets-only}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: pg_isready --host 127.0.0.1, interval: 2s, retries: 30}
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # Its other ports ask for no credentials, so they are not published.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -master.volumeSizeLimitMB=1024 -volume.max=0 -master.telemetry=false
    environment: *keys
    ports: ["${ZERODIFF_HOST:?}:8333:8333"]
    volumes: [s3:/data]
    healthcheck:
      test: echo s3.bucket.create -name zerodiff | weed shell; echo s3.bucket.list | weed shell | grep zerodiff
      interval: 10s
      retries: 30
    restart: unless-stopped

  mlflow:
    build: {context: .., dockerfile: infra/Dockerfile}
    image: zerodiff
    # Under uvicorn, MLflow adds an assistant that runs commands, and has no switch.
    command: >-
      mlflow server --host 0.0.0.0 --port 5050 --workers 2 --app-name basic-auth
      --gunicorn-opts "--threads 8 --no-control-socket"
    environment:
      <<: *keys
      AWS_ENDPOINT_URL: http://s3:8333
      PGHOST: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://postgres@/postgres
      MLFLOW_ARTIFACTS_DESTINATION: s3://zerodiff/mlflow
      MLFLOW_AUTH_CONFIG_PATH: /etc/mlflow_auth.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?}
      MLFLOW_SERVER_ALLOWED_HOSTS: ${ZERODIFF_HOST:?}:5050
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://${ZERODIFF_HOST:?}:5050
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_MODEL_CATALOG_URI: ""
    ports: ["${ZERODIFF_HOST:?}:5050:5050"]
    volumes: [./mlflow_auth.ini:/etc/mlflow_auth.ini:ro]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    restart: unless-stopped

volumes:
  postgres:
  s3:
