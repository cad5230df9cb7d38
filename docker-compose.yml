# `docker compose up` runs the paper's experiment, and `docker compose cp coordinator:/runs .` fetches the result.
# docs/docker.md describes the BITLOGIT_* variables. One that is unset leaves the choice to bitlogit.

x-container: &container
  build: .
  pull_policy: build # so that the image follows the source
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    no_grpc_proxy: coordinator # Docker may inject an http_proxy, which this network can't reach

services:
  coordinator:
    <<: *container
    command: >-
      coordinator --listen 0.0.0.0:7450 --advertise coordinator:7450 --runs /runs --invite /invite/invite
      --workers ${BITLOGIT_WORKERS:-4}
      ${BITLOGIT_BITS:+--bits ${BITLOGIT_BITS}}
      ${BITLOGIT_DIM:+--dim ${BITLOGIT_DIM}}
      ${BITLOGIT_ROWS:+--rows ${BITLOGIT_ROWS}}
      ${BITLOGIT_DESIGN:+--design ${BITLOGIT_DESIGN}}
      ${BITLOGIT_SCHEME:+--scheme ${BITLOGIT_SCHEME}}
      ${BITLOGIT_SIGNAL:+--signal ${BITLOGIT_SIGNAL}}
      ${BITLOGIT_SEED:+--seed ${BITLOGIT_SEED}}
      ${BITLOGIT_OPTIONS:-}
    volumes:
      - runs:/runs
      - invite:/invite
    healthcheck:
      test: [CMD, python, -m, bitlogit_cli.health, /invite/invite]
      interval: 2s
      timeout: 10s
      start_period: 60s

  node:
    <<: *container
    command: node --invite /invite/invite --state /state
    scale: ${BITLOGIT_WORKERS:-4}
    volumes:
      - invite:/invite:ro
      - state:/state
    depends_on:
      coordinator:
        condition: service_healthy

networks:
  default:
    internal: true

volumes:
  runs:
  invite:
  state:
