# A standing study of three airports, with a container for each. docs/docker.md shows how to ask it.
name: bitlogit-study

x-site: &site
  extends: {file: ../../docker-compose.yml, service: node}
  scale: 1
  restart: unless-stopped

x-file: &file
  type: bind
  read_only: true
  bind: {create_host_path: false} # a missing file is an error, and not a new empty folder

services:
  coordinator:
    extends: {file: ../../docker-compose.yml, service: coordinator}
    command: serve --sites EWR,JFK,LGA --out /runs/study --listen 0.0.0.0:7450 --advertise coordinator:7450
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -m, bitlogit_cli.health, /runs/study/analyst.invite]

  # Hands each party its own invite and no other, as a person would between real hosts.
  courier:
    build: ../..
    pull_policy: build
    network_mode: none
    cap_drop: [ALL]
    entrypoint: [sh, -ec]
    command:
      - |
        for site in EWR JFK LGA; do cp /runs/study/invites/$$site /to/$$site/invite; done
        cp /runs/study/analyst.invite /to/analyst/invite
    volumes:
      - runs:/runs:ro
      - ewr-invite:/to/EWR
      - jfk-invite:/to/JFK
      - lga-invite:/to/LGA
      - invite:/to/analyst
    depends_on:
      coordinator:
        condition: service_healthy

  ewr:
    <<: *site
    command: node /data/EWR.csv --invite /invite/invite --state /state
    volumes:
      - {<<: *file, source: ../flights/EWR.csv, target: /data/EWR.csv}
      - ewr-invite:/invite:ro
      - ewr:/state

  jfk:
    <<: *site
    command: node /data/JFK.csv --invite /invite/invite --state /state
    volumes:
      - {<<: *file, source: ../flights/JFK.csv, target: /data/JFK.csv}
      - jfk-invite:/invite:ro
      - jfk:/state

  lga:
    <<: *site
    command: node /data/LGA.csv --invite /invite/invite --state /state
    volumes:
      - {<<: *file, source: ../flights/LGA.csv, target: /data/LGA.csv}
      - lga-invite:/invite:ro
      - lga:/state

  analyst:
    extends: {file: ../../docker-compose.yml, service: node}
    scale: 1
    profiles: [analyst]
    command: describe --connect /invite/invite --label late
    working_dir: /state
    volumes:
      - analyst:/state

networks:
  default:
    internal: true

volumes:
  runs:
  invite:
  ewr-invite:
  jfk-invite:
  lga-invite:
  ewr:
  jfk:
  lga:
  analyst:
