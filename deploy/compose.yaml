# Kafka on localhost:9092, the daemon between the topics `pairs` and `thresholds`, Prometheus on localhost:9090.
name: streamthresh

services:
  kafka:
    image: apache/kafka:4.3.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:29092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  # The daemon creates every topic but its input. It waits for that one, and for the broker.
  input-topic:
    image: apache/kafka:4.3.0
    depends_on: [kafka]
    restart: on-failure
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server=kafka:29092, --create, --if-not-exists, --topic=pairs, --partitions=6]

  streamthresh:
    image: streamthresh:cpu
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [run]
    environment:
      STREAMTHRESH_BOOTSTRAP_SERVERS: kafka:29092
      STREAMTHRESH_INPUT_TOPIC: pairs
      STREAMTHRESH_OUTPUT_TOPIC: thresholds
      STREAMTHRESH_GROUP: streamthresh
      STREAMTHRESH_METRICS_HOST: 0.0.0.0
      STREAMTHRESH_METRICS_PORT: 9464
    depends_on: [kafka]
    restart: unless-stopped
    stop_grace_period: 15s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
      start_period: 2m

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
