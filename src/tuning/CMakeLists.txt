kiln_library(tuning SOURCES stages.cc USES kiln_base)
