kiln_library(gpu SOURCES cuda_device.cc health.cc patcher.cu USES kiln_base CUDA::cudart_static CUDA::nvtx3)
