# syntax=docker/dockerfile:1
ARG BASE=python:3.12-slim
FROM node:22-alpine AS assets
WORKDIR /web
COPY web/ .
RUN npm ci && npm run build

FROM ${BASE} AS base
ENV PYTHONUNBUFFERED=1 \
    # A comment may stand inside an instruction.
    ACCESS_TOKEN_EXPIRE_MINUTES=30 \
    DB_PASSWORD_FILE=/run/secrets/db
COPY --from=ghcr.io/astral-sh/uv:0.5 /uv /bin/
RUN <<EOF
set -e
useradd --uid 1000 app
EOF
USER 1000:1000
HEALTHCHECK --interval=30s --timeout=3s \
  CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://localhost:8000/health')"]

FROM base
WORKDIR /app
COPY --from=assets --chown=app:app /web/dist static/
COPY <<-"INI" /app/app.ini
	[server]
	port = 8000
	INI
CMD ["uvicorn", "main:app"]
