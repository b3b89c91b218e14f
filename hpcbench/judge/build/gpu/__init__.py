"""Building CUDA, HIP and OPUS with nvcc, hipcc or plain clang. Start with build.py."""
