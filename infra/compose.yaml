# Kithface on one machine. docs/deployment.md has the steps.
name: kithface

services:
  kithface:
    image: kithface:cpu
    build: { context: .., dockerfile: infra/Dockerfile }
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    shm_size: 2gb # Ray's object store
    ports: ["127.0.0.1:8470-8472:8470-8472"]
    volumes: ["data:/data"]

volumes:
  data:
