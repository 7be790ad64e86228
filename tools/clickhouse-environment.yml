# The Python that runs ClickHouse for `kiln bench peer`. See tools/peers.
name: clickhouse
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pip
