kiln_library(objects
  SOURCES folder_store.cc object_store.cc s3_location.cc s3_requests.cc s3_store.cc subfolder.cc
  USES kiln_base Arrow::arrow_shared re2::re2 aws-cpp-sdk-s3::client aws-cpp-sdk-core::client)
kiln_library(objects_testing SOURCES test_minio.cc USES kiln_base_testing kiln_objects)

kiln_test(objects SOURCES object_store_test.cc USES kiln_objects_testing kiln_faulty_env_testing)
