kiln_library(columnar
  SOURCES arrow_writer.cc columns.cc csv_writer.cc dictionary_pages.cc export.cc parquet_reader.cc parquet_writer.cc
          sample_writer.cc series_order.cc
  USES kiln_compute Arrow::arrow_shared Parquet::parquet_shared zstd::libzstd_shared)

kiln_library(columnar_testing SOURCES testing.cc USES kiln_columnar)
kiln_test(columnar OPTIMIZED SOURCES parquet_test.cc USES kiln_codec_testing kiln_columnar_testing)
