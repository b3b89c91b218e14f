/* Comes before every source. A failed launch is silent, and only the library's own runtime knows of it. */
#ifdef __NVCC__
extern "C" const char *hpcbench_last_error()
{
    cudaError_t error = cudaGetLastError();
    return error ? cudaGetErrorString(error) : nullptr;
}
#else
/* Under other names, because a source may do without HIP's headers and declare these in its own way. */
extern "C" int hpcbench_get_error() asm("hipGetLastError");
extern "C" const char *hpcbench_describe_error(int) asm("hipGetErrorString");

extern "C" const char *hpcbench_last_error()
{
    int error = hpcbench_get_error();
    return error ? hpcbench_describe_error(error) : nullptr;
}
#endif
