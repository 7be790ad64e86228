# The remote-write sender of the end-to-end tests. See tools/peers.
name: prometheus
channels: [conda-forge, nodefaults]
dependencies:
  - prometheus=2.34
