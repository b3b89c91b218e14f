/* Preloaded into a runner's processes. It gets them round two things that the sandbox refuses, and grants nothing.
 * It also says which instruction was illegal, if one is. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../../host/native/illegal.h"

static void on_illegal_instruction(int number, siginfo_t *info, void *context) {
    (void)context;
    print_illegal_instruction(info);
    raise(number);
}

__attribute__((constructor)) static void watch_instructions(void) {
    struct sigaction action = {.sa_sigaction = on_illegal_instruction, .sa_flags = SA_SIGINFO | SA_RESETHAND};
    sigaction(SIGILL, &action, NULL);
}

/* No mode can change, so a file that a linker or a script makes a program is written anew. */
int fchmodat(int folder, const char *path, mode_t mode, int flags) {
    struct stat status;
    char buffer[1 << 16];
    if (fstatat(folder, path, &status, flags)) return -1;
    if (!S_ISREG(status.st_mode) || !(mode & ~status.st_mode & S_IXUSR)) return 0;
    int old = openat(folder, path, O_RDONLY | O_CLOEXEC), fresh = -1;
    if (old >= 0 && !unlinkat(folder, path, 0)) fresh = openat(folder, path, O_WRONLY | O_CREAT | O_CLOEXEC, mode);
    ssize_t count = -1;
    while (fresh >= 0 && (count = read(old, buffer, sizeof buffer)) > 0 && write(fresh, buffer, count) == count) {}
    if (old >= 0) close(old);
    if (fresh >= 0) close(fresh);
    return count ? -1 : 0;
}

int chmod(const char *path, mode_t mode) { return fchmodat(AT_FDCWD, path, mode, 0); }

/* NVIDIA's driver names its threads through /proc. Landlock can open that to one process or to all, and a runner has
 * many, so the names go nowhere. */
static FILE *open_with(const char *function, const char *path, const char *mode) {
    FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, function);
    int names_thread = path && *mode != 'r' && !fnmatch("/proc/*/task/*/comm", path, FNM_PATHNAME);
    return next(names_thread ? "/dev/null" : path, mode);
}

FILE *fopen(const char *path, const char *mode) { return open_with("fopen", path, mode); }
FILE *fopen64(const char *path, const char *mode) { return open_with("fopen64", path, mode); }
