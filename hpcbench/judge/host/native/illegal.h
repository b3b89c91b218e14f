/* portability.py reads this line, to tell an instruction that this CPU lacks from a trap. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>

static void print_illegal_instruction(const siginfo_t *info) {
    if (info->si_signo != SIGILL || info->si_code <= 0) return; /* another signal, or one that a program sent */
#ifdef __aarch64__
    dprintf(2, "\nIllegal instruction on aarch64: %08x\n", __builtin_bswap32(*(const uint32_t *)info->si_addr));
#else
    const unsigned char *code = info->si_addr;
    dprintf(2, "\nIllegal instruction on x86: %02x%02x%02x%02x%02x\n", code[0], code[1], code[2], code[3], code[4]);
#endif
}
