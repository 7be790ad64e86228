kiln_library(objects SOURCES folder_store.cc object_store.cc USES kiln_base)
