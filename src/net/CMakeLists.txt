kiln_library(net
  SOURCES curl_multi.cc http_loop.cc http_options.cc read_file.cc token_cache.cc transfer.cc url.cc
  USES kiln_base CURL::libcurl simdjson::simdjson)
