kiln_library(net
  SOURCES curl_multi.cc http_loop.cc http_options.cc read_file.cc token_cache.cc transfer.cc url.cc
  USES kiln_base CURL::libcurl simdjson::simdjson)
kiln_library(net_testing SOURCES test_server.cc USES kiln_net OpenSSL::SSL ZLIB::ZLIB)

kiln_test(net SOURCES net_test.cc USES kiln_net_testing)
