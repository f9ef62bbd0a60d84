# Weir on MySQL and Redis, published on loopback. In this folder:
#   for name in DB_PASSWORD JWT_SECRET WEIR_ADMIN_KEY; do echo "$name=$(openssl rand -hex 32)"; done > .env
#   docker compose up
name: weir
services:
  weir:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      DB_PASSWORD: ${DB_PASSWORD:?set it in .env}
      JWT_SECRET: ${JWT_SECRET:?set it in .env}
      WEIR_ADMIN_KEY: ${WEIR_ADMIN_KEY:?set it in .env}
    volumes: ["./weir.yaml:/var/lib/weir/weir.yaml:ro"]
    ports: ["127.0.0.1:8080-8082:8080-8082", "127.0.0.1:8090:8090", "127.0.0.1:6060:6060"]
    stop_grace_period: 20s
    ulimits: {nofile: 1048576}
    restart: unless-stopped
    depends_on:
      mysql: {condition: service_healthy}
      redis: {condition: service_started}
  mysql:
    image: mysql:8.4
    command: [--innodb-buffer-pool-size=1G]
    environment:
      MYSQL_DATABASE: weir
      MYSQL_USER: weir
      MYSQL_PASSWORD: ${DB_PASSWORD:?set it in .env}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: ["mysql:/var/lib/mysql"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 2s
      retries: 60
  redis:
    image: redis:7
    # It holds only what may be lost, so it saves nothing.
    command: [--save, "", --appendonly, "no"]
    restart: unless-stopped
volumes:
  mysql:
