# What fetches and runs the Kafka and Pulsar brokers that streams are tested with. See tools/peers.
name: java
channels: [conda-forge, nodefaults]
dependencies:
  - maven=3.9.16
  - openjdk=21.0.10
