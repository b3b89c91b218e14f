/* Preloaded into a GPU worker under Landlock's first version, which moves no file between two folders.
 *
 * Triton writes each file of its cache in one folder and moves it to another, and so could compile nothing. Here a plain
 * file is copied instead, and then given its name in one step. Landlock checks each of these calls. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool copy(const char *from, const char *to, mode_t mode) {
    int source = open(from, O_RDONLY | O_CLOEXEC), target = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    char buffer[8192];
    ssize_t bytes = -1;
    while (target >= 0 && (bytes = read(source, buffer, sizeof buffer)) > 0 && write(target, buffer, bytes) == bytes) {}
    close(source);
    return !close(target) && !bytes;
}

int rename(const char *from, const char *to) {
    if (!renameat(AT_FDCWD, from, AT_FDCWD, to)) return 0;
    if (errno != EXDEV) return -1;
    char draft[PATH_MAX + 32];
    struct stat status;
    snprintf(draft, sizeof draft, "%s.moved-%ld", to, syscall(SYS_gettid));
    if (!lstat(from, &status) && S_ISREG(status.st_mode) && copy(from, draft, status.st_mode) &&
        !renameat(AT_FDCWD, draft, AT_FDCWD, to))
        return unlink(from);
    unlink(draft);
    errno = EXDEV;
    return -1;
}
