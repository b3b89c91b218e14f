/* One rank of an MPI source: worker.c, with MPI started before the source is loaded and a barrier after each call.
 *
 *     mpi_worker LIBRARY FUNCTION INPUT_FD OUTPUT_FD INPUT_BYTES OUTPUT_BYTES NETWORK [ALLOWED_LIBRARY]... */
#define main serial_main
#include "../../../host/native/worker.c"
#undef main

#include <mpi.h>
#include <string.h>

#define LONG_MESSAGE (1 << 20) /* bytes: long and short messages may take different connections */

void seal(const char *network);

/* MPICH names its shared memory in /dev/shm, which is closed. The ranks of a node share their working folder. */
int mkstemp(char *template) {
    static const char closed[] = "/dev/shm/";
    size_t length = strlen(closed);
    if (!strncmp(template, closed, length)) memmove(template, template + length, strlen(template) - length + 1);
    return mkostemp(template, 0);
}

int mkstemp64(char *template) { return mkstemp(template); }

/* UCX watches for a neighbour's death through its /proc, which is closed too. Here the judge watches. */
unsigned long ucs_sys_get_proc_create_time(pid_t pid) { return pid; }

/* MPI connects two ranks at their first message, and none can be connected after the seal. */
static void connect_all(void) {
    int rank, ranks, provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank != atoi(getenv("PMI_RANK")) || ranks != atoi(getenv("PMI_SIZE"))) {
        fprintf(stderr, "This MPI started alone, so it does not speak PMI-1 over PMI_FD. Use an MPICH that does.\n");
        _exit(1);
    }
    char *buffer = calloc(2, LONG_MESSAGE);
    for (int bytes = 1; bytes <= LONG_MESSAGE; bytes *= 1024)
        for (int shift = 0; shift < ranks; shift++)
            MPI_Sendrecv(buffer, bytes, MPI_BYTE, (rank + shift) % ranks, 0, buffer + LONG_MESSAGE, bytes, MPI_BYTE,
                         (rank + ranks - shift) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    free(buffer);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* MPI_Abort and a fatal error ask the judge to end the rank. It has hung up by then, and MPICH would carry on. */
static void on_abort(int number) {
    static const char said[] = "MPI aborted.\n";
    (void)number, (void)!write(STDERR_FILENO, said, sizeof said - 1);
    _exit(1);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    connect_all();
    signal(SIGPIPE, on_abort);
    seal(argv[7]);
    attach(atoi(argv[3]), atoi(argv[4]), atoll(argv[5]), atoll(argv[6]));
    atexit(on_exit_early);
    /* Globally: Fortran's MPI_IN_PLACE is known by its address, so the source must not get a copy of its own. */
    for (int i = 8; i < argc; i++) dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
    await_call();
    kernel *function = need(dlsym(need(dlopen(argv[1], RTLD_NOW), NOT_LOADED), argv[2]), NO_FUNCTION);
    for (;;) {
        await_call();
        function(EIGHT(call->reals, 0), THIRTY_TWO(call->words, 0), THIRTY_TWO(call->words, 32));
        MPI_Barrier(MPI_COMM_WORLD); /* a frozen rank would send nothing that it had left buffered */
    }
}
