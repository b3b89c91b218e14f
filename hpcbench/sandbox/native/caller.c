/* Seeing what the broker's caller sees: its memory, its descriptors and its working folder. */
#include "jailer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

/* Reads fewer bytes where the caller's memory ends. Yama's ptrace_scope 2 and 3 refuse this. */
ssize_t read_memory(pid_t thread, uint64_t address, void *buffer, size_t bytes) {
    struct iovec ours = {buffer, bytes}, theirs = {(void *)address, bytes};
    return syscall(SYS_process_vm_readv, thread, &ours, 1UL, &theirs, 1UL, 0UL);
}

/* Reads a string from the caller's memory. Returns 0, or minus an errno. */
int read_text(pid_t thread, uint64_t address, char text[PATH_MAX]) {
    ssize_t length = read_memory(thread, address, text, PATH_MAX);
    if (length < 0) return -errno;
    if (memchr(text, 0, length)) return 0;
    return length == PATH_MAX ? -ENAMETOOLONG : -EFAULT;
}

/* Returns the number on the first line of /proc/THREAD/FILE that fits `format`, or -1. */
long proc_number(pid_t thread, const char *file, const char *format) {
    char line[256];
    long number = -1;
    snprintf(line, sizeof line, "/proc/%d/%s", thread, file);
    FILE *lines = fopen(line, "r");
    if (!lines) return -1;
    while (fgets(line, sizeof line, lines) && sscanf(line, format, &number) != 1) {}
    fclose(lines);
    return number;
}

static const char *after(const char *prefix, const char *text) {
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

/* Opens with O_PATH what `path` names for the caller, or returns minus an errno. An empty path names `folder` itself.
 * Nothing rests on this finding the same file as the caller would: the broker checks whatever it has opened. */
int open_as_caller(pid_t thread, int folder, const char *path, int flags) {
    char ours[PATH_MAX + 64];
    const char *rest, *slash = *path ? "/" : "";
    if ((rest = after("/proc/self/", path)) || (rest = after("/proc/thread-self/", path)))
        snprintf(ours, sizeof ours, "/proc/%d/%s", thread, rest);
    else if ((rest = after("/dev/fd/", path)))
        snprintf(ours, sizeof ours, "/proc/%d/fd/%s", thread, rest);
    else if (*path == '/')
        snprintf(ours, sizeof ours, "%s", path);
    else if (folder == AT_FDCWD)
        snprintf(ours, sizeof ours, "/proc/%d/cwd%s%s", thread, slash, path);
    else
        snprintf(ours, sizeof ours, "/proc/%d/fd/%d%s%s", thread, folder, slash, path);
    int fd = open(ours, O_PATH | (*path ? flags : 0));
    if (fd >= 0) return fd;
    return !*path && errno == ENOENT ? -EBADF : -errno;
}
