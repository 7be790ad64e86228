cmake_minimum_required(VERSION 3.28)
set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # 90 also embeds PTX, for later cards.
project(kiln VERSION 0.1.0 LANGUAGES CXX CUDA)

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
enable_testing()

add_subdirectory(web)
# A folder may use only those before it.
foreach(folder base tuning model catalogue codec gpu probe index compute objects columnar storage promql ingest stream sim net
               config scrape migrate rules agent power doctor cluster access server bench cli)
  add_subdirectory(src/${folder})
endforeach()
add_subdirectory(tests)
