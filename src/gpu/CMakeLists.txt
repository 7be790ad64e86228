kiln_library(gpu
  SOURCES cuda_device.cc health.cc patcher.cu read_bandwidth.cu trace.cc nccl/group.cc nccl/library.cc nccl/port.cc
          nccl/ranks.cc
  USES kiln_tuning CUDA::cudart_static CUDA::nvtx3 ${CMAKE_DL_LIBS})
kiln_library(gpu_testing SOURCES test_faults.cu USES kiln_gpu)
kiln_library(nccl_testing SOURCES nccl/test_nccl.cc USES kiln_gpu)

# It takes the place of each call to CUDA's runtime that it defines.
kiln_library(cuda_testing SOURCES test_cuda.cc USES kiln_gpu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS test_cuda.cc)
file(READ test_cuda.cc fake_source)
string(REGEX MATCHALL "KILN_FAKE\\(_*cuda[A-Za-z0-9_]+" faked_calls "${fake_source}")
list(TRANSFORM faked_calls REPLACE "KILN_FAKE\\(" "LINKER:--wrap=")
target_link_options(kiln_cuda_testing INTERFACE ${faked_calls})

kiln_library(nvml SOURCES nvml.cc USES kiln_base CUDA::toolkit ${CMAKE_DL_LIBS})

# The stand-in for the driver's library has a folder of its own, which tests put on LD_LIBRARY_PATH.
add_library(fake_nvml MODULE EXCLUDE_FROM_ALL fake_nvml/library.cc fake_nvml/state.cc)
target_include_directories(fake_nvml PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fake_nvml PRIVATE CUDA::toolkit)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fake-nvml)
kiln_library(nvml_testing SOURCES test_nvml.cc USES kiln_nvml)
add_dependencies(kiln_nvml_testing fake_nvml)
