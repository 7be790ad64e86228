# The OTLP sender of the end-to-end tests. See tools/peers.
name: opentelemetry
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - opentelemetry-sdk=1.40.0
  - opentelemetry-exporter-otlp-proto-http=1.40.0
