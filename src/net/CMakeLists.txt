kiln_library(net SOURCES url.cc USES kiln_base CURL::libcurl)
