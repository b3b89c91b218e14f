/* Settings that AMD's device libraries read. ROCm links them as files of their own, which Triton's wheel lacks.
 * Each is a function's static: the host may change any other device variable, so its value would not be folded. */
#define HPCBENCH_CONTROL(type, name, value) \
    __attribute__((device, used)) inline const type *hpcbench_##name() \
    { \
        __attribute__((constant)) static constexpr type control asm("__oclc_" #name) = value; \
        return &control; \
    }
#ifdef __HIP_DEVICE_COMPILE__
HPCBENCH_CONTROL(int, ISA_version, 9500)
HPCBENCH_CONTROL(int, ABI_version, 600)
HPCBENCH_CONTROL(bool, wavefrontsize64, true)
HPCBENCH_CONTROL(bool, correctly_rounded_sqrt32, true)
HPCBENCH_CONTROL(bool, daz_opt, false)
HPCBENCH_CONTROL(bool, finite_only_opt, false)
HPCBENCH_CONTROL(bool, unsafe_math_opt, false)
#endif

/* The headers in Triton 3.4 use this macro, which clang 22 no longer has. */
#ifndef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
