# Parquet files of samples.
