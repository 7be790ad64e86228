kiln_library(gpu SOURCES cuda_device.cc health.cc patcher.cu USES kiln_base CUDA::cudart_static CUDA::nvtx3)
kiln_library(gpu_testing SOURCES test_faults.cu USES kiln_gpu)
