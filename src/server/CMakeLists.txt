kiln_library(http_client SOURCES http_client.cc USES kiln_base CURL::libcurl)
