# POSTGRES_PASSWORD=$(openssl rand -hex 16) docker compose up, and keep that password.
# The dashboard is published on this host's loopback only; put a proxy with TLS in front of it.

name: restante

services:
  restante:
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [serve, --listen, "0.0.0.0:7380", --allow-plain-http]
    environment:
      DATABASE_URL: postgres://restante:${POSTGRES_PASSWORD:?}@postgres/restante?sslmode=disable
    ports: ["127.0.0.1:7380:7380"]
    volumes:
      - data:/var/lib/restante
      # - ./restante.toml:/etc/restante/restante.toml:ro
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7380/readyz"]
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: restante
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30
    shm_size: 256mb
    restart: unless-stopped

volumes:
  data:
  postgres:
