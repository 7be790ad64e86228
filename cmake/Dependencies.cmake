# Else the first configuration and later ones choose different flags, and everything is compiled twice.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(CUDAToolkit REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
foreach(package absl Arrow CLI11 Crc32c GTest hwy Parquet prometheus-cpp protobuf re2 roaring simdjson Snappy spdlog
                yaml-cpp zstd)
  find_package(${package} CONFIG REQUIRED)
endforeach()

# The headers-only Boost package brings no CMake files.
find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)
add_library(Boost::headers INTERFACE IMPORTED)
target_include_directories(Boost::headers INTERFACE ${BOOST_INCLUDE_DIR})

# Nor do the clients of Kafka and Pulsar. The AWS SDK, which comes with Arrow, has some that look for all of its parts.
foreach(client rdkafka pulsar aws-cpp-sdk-core aws-cpp-sdk-s3)
  find_library(${client}_LIBRARY ${client} REQUIRED)
  add_library(${client}::client SHARED IMPORTED)
  set_target_properties(${client}::client PROPERTIES IMPORTED_LOCATION ${${client}_LIBRARY})
endforeach()
