# 12,000 flights act as devices, and each sends one message. Run `docker compose up` in this folder.
name: bitlogit-fleet

x-fleet: &fleet
  extends: {file: ../../docker-compose.yml, service: node}
  scale: 1

x-file: &file
  type: bind
  read_only: true
  bind: {create_host_path: false} # a missing file is an error, and not a new empty folder

services:
  coordinator:
    extends: {file: ../../docker-compose.yml, service: coordinator}
    command: >-
      coordinator --listen 0.0.0.0:7450 --advertise coordinator:7450 --runs /runs --invite /invite/invite
      --schema /schema.toml --bits ${BITLOGIT_BITS:-8} --devices 12000
      ${BITLOGIT_OPTIONS:-}
    volumes:
      - {<<: *file, source: ./schema.toml, target: /schema.toml}

  fleet:
    <<: *fleet
    command: devices /data/EWR.csv /data/JFK.csv /data/LGA.csv --invite /invite/invite --state /state
    volumes:
      - {<<: *file, source: ../flights, target: /data}

networks:
  default:
    internal: true

volumes:
  runs:
  invite:
  state:
