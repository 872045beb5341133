version: "3.9"
x-app: &app
  build:
    context: .
    args: [NPM_TOKEN]
  restart: no
  networks: [default, back]
  environment: &environment
    DATABASE_URL: postgresql+asyncpg://${DB_USER:-app}:${DB_PASSWORD:-app}@db:5432/app
    REDIS_URL: redis://:${REDIS_PASSWORD}@cache:6379/0
    JWT_SECRET: ${JWT_SECRET:-change-me-in-production-32-chars}
    JWT_PRIVATE_KEY: /run/secrets/jwt
    JWT_EXPIRES_IN: 15m
    OAUTH_TOKEN_URL: https://example.com/token
    PASSWORD_MIN_LENGTH: 12
    REQUIRE_PASSWORD: "true"
    STRIPE_SECRET_KEY: ${STRIPE_SECRET_KEY:-sk_test_placeholder}
    SMTP_PASS:
    API_KEY: $API_KEY

services:
  api:
    <<: *app
    ports:
      - 8000:8000
      - {target: 9000, published: "${ADMIN_PORT:-9000}"}
    volumes:
      - .:/app
      - /app/node_modules
      - ${UPLOADS:-./uploads}:/uploads:ro
      - {type: volume, source: media, target: /media}
      - {type: bind, source: ./logs, target: /logs}
    secrets: [jwt]
    depends_on:
      db: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}
  migrate:
    <<: *app
    environment:
      <<: *environment
      LOG_LEVEL: debug
    command: sh -c 'echo $$HOME $${PWD%/} $(date) && migrate'
    depends_on: [db]
  worker:
    extends: {service: migrate}
    depends_on:
      api: {condition: service_healthy}
  db:
    image: postgis/postgis:16-3.4
    environment:
      - POSTGRES_PASSWORD=${DB_PASSWORD:-app}
      - POSTGRES_USER
    volumes: [pgdata:/var/lib/postgresql/data]
    healthcheck:
      test: ["CMD-SHELL", "pg_isready -U $${POSTGRES_USER}"]
      interval: 5s
  cache:
    image: redis:7-alpine
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}", --appendonly, "yes"]
    x-note: {port: the usual one}
  metrics:
    image: prom/mysql-exporter:v0.15.1
    network_mode: service:api

volumes:
  pgdata:
  media: {}
networks:
  back:
secrets:
  jwt: {environment: JWT_PEM}
