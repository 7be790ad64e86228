kiln_library(gpu SOURCES cuda_device.cc patcher.cu USES kiln_base CUDA::cudart_static CUDA::nvtx3)
