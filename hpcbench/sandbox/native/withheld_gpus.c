/* Preloaded into a GPU worker that may not open the machine's other GPUs. It only changes how that refusal reads.
 *
 * ROCm and CUDA open every GPU as they start. They pass over one that gives EPERM, as a device cgroup does. Landlock
 * and a nodev mount give EACCES, which ROCm's libhsakmt takes for a broken driver. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <errno.h>
#include <fnmatch.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It makes the call itself. dlsym would wait for the loader's lock, which a library holds while it starts its threads. */
static int open_reworded(int folder, const char *path, int flags, int mode) {
    int fd = syscall(SYS_openat, folder, path, flags, mode);
    if (fd >= 0 || errno != EACCES) return fd;
    int is_gpu = !fnmatch("*/renderD[0-9]*", path, 0) || !fnmatch("*/nvidia[0-9]*", path, 0);
    errno = is_gpu ? EPERM : EACCES;
    return fd;
}

/* Only a call that makes a file has a mode. */
#define WRAP(name, parameters, folder) \
    int name parameters { \
        va_list rest; \
        va_start(rest, flags); \
        int mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(rest, int) : 0; \
        va_end(rest); \
        return open_reworded(folder, path, flags, mode); \
    }

WRAP(open, (const char *path, int flags, ...), AT_FDCWD)
WRAP(open64, (const char *path, int flags, ...), AT_FDCWD)
WRAP(__open_2, (const char *path, int flags, ...), AT_FDCWD)
WRAP(__open64_2, (const char *path, int flags, ...), AT_FDCWD)
WRAP(openat, (int folder, const char *path, int flags, ...), folder)
WRAP(openat64, (int folder, const char *path, int flags, ...), folder)
