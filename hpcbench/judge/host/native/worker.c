/* The process that a submission runs in. Nothing here is trusted once the submission is loaded: what it leaves in
 * `note` only chooses between kinds of failure. arena.py describes the memory. The Python worker uses this file as a
 * library.
 *
 *     worker LIBRARY FUNCTION INPUT_FD OUTPUT_FD INPUT_BYTES OUTPUT_BYTES [ALLOWED_LIBRARY]... */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "illegal.h"
#include "placement.h"

#define BASE ((char *)0x1000000000) /* the same in every worker, so that both sides see the same addresses */

enum reason { NONE, NO_MEMORY, READ_ONLY, NOT_LOADED, NO_FUNCTION };

/* The next call's arguments, which the judge writes, and the note in which this process says why it failed. */
static const volatile struct {
    int64_t number, placement;
    double reals[8];
    int64_t words[64];
} *const call = (void *)BASE;
static volatile struct { int64_t reason, offset; } *note;

void leave_note(int reason) { note->reason = reason; }

static void on_exit_early(void) {
    if (errno == ENOMEM && !note->reason) leave_note(NO_MEMORY);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    char *address = info->si_addr;
    if (number == SIGSEGV && address >= BASE && address < (char *)note) {
        note->offset = address - BASE;
        leave_note(READ_ONLY);
    }
    print_illegal_instruction(info);
    on_exit_early();
    raise(number);
}

static void map(char *address, int64_t bytes, int protection, int fd, int64_t offset) {
    if (mmap(address, bytes, protection, MAP_SHARED, fd, offset) != address || close(fd)) {
        perror("mapping the arguments");
        _exit(1);
    }
}

char *attach(int input_fd, int output_fd, int64_t input_bytes, int64_t output_bytes) {
    map(BASE, input_bytes, PROT_READ, input_fd, 0);
    map(BASE + input_bytes, output_bytes, PROT_READ | PROT_WRITE, output_fd, input_bytes);
    note = (void *)(BASE + input_bytes);
    struct sigaction action = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_RESETHAND};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGILL, &action, NULL);
    signal(SIGXFSZ, SIG_DFL);
    return BASE;
}

/* Freezes until the judge has written the next call. A thaw without one follows a pause, and must repeat nothing. */
void await_call(void) {
    int64_t done = call->number;
    do kill(getpid(), SIGSTOP);
    while (call->number == done);
    errno = 0;
}

/* A library stays mapped once it has been opened, where the judge will see it. */
int dlclose(void *library) { return !library; }

/* Returns what the loader has found, or else ends the process and leaves this reason. */
static void *need(void *found, enum reason otherwise) {
    if (found) return found;
    fprintf(stderr, "%s\n", dlerror());
    leave_note(otherwise);
    _exit(1);
}

/* Both ABIs assign reals and integers to registers separately, and let a callee ignore extra arguments. So one
 * prototype calls every kernel, and no code has to be compiled for a signature. */
#define EIGHT(a, i) a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7]
#define THIRTY_TWO(a, i) EIGHT(a, i), EIGHT(a, i + 8), EIGHT(a, i + 16), EIGHT(a, i + 24)
typedef void kernel(double, double, double, double, double, double, double, double, ...);

int main(int argc, char **argv) {
    attach(atoi(argv[3]), atoi(argv[4]), atoll(argv[5]), atoll(argv[6]));
    setvbuf(stdout, NULL, _IOLBF, 0);
    atexit(on_exit_early);
    for (int i = 7; i < argc; i++) dlopen(argv[i], RTLD_NOW); /* a static library has been linked in instead */
    await_call();
    kernel *function = need(dlsym(need(dlopen(argv[1], RTLD_NOW), NOT_LOADED), argv[2]), NO_FUNCTION);
    for (;;) {
        volatile char gap[stack_gap()];
        *gap = 0, (void)*gap; /* so that no compiler leaves it out */
        await_call();
        if (call->placement == MOVE) move();
        function(EIGHT(call->reals, 0), THIRTY_TWO(call->words, 0), THIRTY_TWO(call->words, 32));
        if (call->placement == PREPARE) prepare_moves(function, &function);
    }
}
