# The S3 server and the outside reader of Parquet that the cold tier is tested with. See tools/peers.
name: cold-tier
channels: [conda-forge, nodefaults]
dependencies:
  - duckdb-cli=1.5.1
  - minio-server=2025.01.20.14.49.07
