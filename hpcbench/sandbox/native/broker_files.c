/* Landlock does not cover a file's mode, owner, times or extended attributes. The broker changes them for the agent,
 * inside the agent's folder alone. So it does for what an old Landlock lacks: truncating, and moving between folders.
 *
 * It opens the file, asks the kernel where that is, and acts on the descriptor. A path or a link that the agent
 * changes meanwhile therefore leads nowhere else. No file from outside can be moved or linked into the folder. */
#include "jailer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#define FCHMODAT2 452
#define NONE NO_ARGUMENT

const struct file_call file_calls[] = {
    {SYS_fchmod, MODE, 0, NONE, NONE, 1, false},
    {SYS_fchmodat, MODE, 0, 1, NONE, 2, false},
    {FCHMODAT2, MODE, 0, 1, 3, 2, false},
    {SYS_fchown, OWNER, 0, NONE, NONE, 1, false},
    {SYS_fchownat, OWNER, 0, 1, 4, 2, false},
    {SYS_utimensat, TIME_NANOSECONDS, 0, 1, 3, 2, false},
    {SYS_setxattr, SET_ATTRIBUTE, NONE, 0, NONE, 1, false},
    {SYS_lsetxattr, SET_ATTRIBUTE, NONE, 0, NONE, 1, true},
    {SYS_fsetxattr, SET_ATTRIBUTE, 0, NONE, NONE, 1, false},
    {SYS_removexattr, REMOVE_ATTRIBUTE, NONE, 0, NONE, 1, false},
    {SYS_lremovexattr, REMOVE_ATTRIBUTE, NONE, 0, NONE, 1, true},
    {SYS_fremovexattr, REMOVE_ATTRIBUTE, 0, NONE, NONE, 1, false},
    {SYS_truncate, SIZE, NONE, 0, NONE, 1, false},
#ifdef __x86_64__
    {SYS_chmod, MODE, NONE, 0, NONE, 1, false},
    {SYS_chown, OWNER, NONE, 0, NONE, 1, false},
    {SYS_lchown, OWNER, NONE, 0, NONE, 1, true},
    {SYS_utime, TIME_SECONDS, NONE, 0, NONE, 1, false},
    {SYS_utimes, TIME_MICROSECONDS, NONE, 0, NONE, 1, false},
    {SYS_futimesat, TIME_MICROSECONDS, 0, 1, NONE, 2, false},
#endif
    {.call = -1},
};

static char own_folder[PATH_MAX];

void set_own_folder(const char *path) {
    if (!realpath(path, own_folder)) die(path);
}

/* A path that leads to the open file and no further, even if that is a symbolic link. The next call overwrites it. */
static const char *path_of(int fd) {
    static char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

static bool is_own(int fd) {
    char place[PATH_MAX + 1] = {0};
    size_t length = strlen(own_folder);
    if (fd < 0 || readlink(path_of(fd), place, PATH_MAX) < 0 || strncmp(place, own_folder, length)) return false;
    return place[length] == '/' || !place[length];
}

static long outcome(long result) { return result < 0 ? -errno : result; }

static long change_times(pid_t thread, const char *path, enum change change, uint64_t address) {
    union { struct utimbuf seconds; struct timeval microseconds[2]; struct timespec nanoseconds[2]; } times;
    ssize_t bytes = change == TIME_SECONDS ? sizeof times.seconds : sizeof times;
    if (!address) return outcome(utimes(path, NULL));
    if (read_memory(thread, address, &times, bytes) != bytes) return -EFAULT;
    if (change == TIME_SECONDS) return outcome(utime(path, &times.seconds));
    if (change == TIME_MICROSECONDS) return outcome(utimes(path, times.microseconds));
    return outcome(utimensat(AT_FDCWD, path, times.nanoseconds, 0));
}

static long change_attribute(pid_t thread, const char *path, enum change change, const uint64_t *values) {
    static char name[PATH_MAX], content[XATTR_SIZE_MAX];
    int failure = read_text(thread, values[0], name);
    if (failure) return failure;
    if (change == REMOVE_ATTRIBUTE) return outcome(removexattr(path, name));
    if (values[2] > sizeof content) return -E2BIG;
    if (read_memory(thread, values[1], content, values[2]) != (ssize_t)values[2]) return -EFAULT;
    return outcome(setxattr(path, name, content, values[2], values[3]));
}

static long apply(pid_t thread, const char *path, enum change change, const uint64_t *values) {
    switch (change) {
    case MODE: return outcome(chmod(path, values[0]));
    case OWNER: return outcome(chown(path, values[0], values[1]));
    case SIZE: return outcome(truncate(path, values[0]));
    case SET_ATTRIBUTE:
    case REMOVE_ATTRIBUTE: return change_attribute(thread, path, change, values);
    default: return change_times(thread, path, change, values[0]);
    }
}

long change_file(const struct request *request, const struct file_call *call) {
    const uint64_t *arguments = request->arguments;
    int folder = call->folder == NONE ? AT_FDCWD : (int)arguments[call->folder];
    int flags = call->flags == NONE ? 0 : arguments[call->flags];
    char path[PATH_MAX] = "";
    /* futimens is utimensat with a descriptor and no path. */
    if (call->path != NONE && (arguments[call->path] || folder == AT_FDCWD)) {
        int failure = read_text(request->thread, arguments[call->path], path);
        if (failure) return failure;
        if (!*path && !(flags & AT_EMPTY_PATH)) return -ENOENT;
    }
    bool keeps_link = call->keeps_link || flags & AT_SYMLINK_NOFOLLOW;
    int file = open_as_caller(request->thread, folder, path, keeps_link ? O_NOFOLLOW : 0);
    if (file < 0) return file;
    long answer = is_own(file) ? apply(request->thread, path_of(file), call->change, arguments + call->value) : -EPERM;
    close(file);
    return answer;
}

struct entry {
    char path[PATH_MAX];
    const char *name; /* the last part of the path */
    int parent;       /* negative if it cannot be opened */
};

static void find_entry(pid_t thread, int folder, uint64_t address, struct entry *entry) {
    char parent[PATH_MAX];
    entry->parent = -1;
    if (read_text(thread, address, entry->path)) return;
    size_t end = strlen(entry->path);
    while (end && entry->path[end - 1] == '/') end--;
    while (end && entry->path[end - 1] != '/') end--;
    entry->name = entry->path + end;
    if (*entry->name == '/') return; /* the root, which has no parent */
    snprintf(parent, sizeof parent, "%.*s", (int)end, entry->path);
    entry->parent = open_as_caller(thread, folder, parent, O_DIRECTORY);
}

static bool are_same(int one, int other) {
    struct stat first, second;
    return !fstat(one, &first) && !fstat(other, &second) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static long link_entry(const struct entry *from, const struct entry *to, int flags) {
    int file = openat(from->parent, from->name, O_PATH | (flags & AT_SYMLINK_FOLLOW ? 0 : O_NOFOLLOW));
    if (file < 0) return -errno;
    long answer = is_own(file) ? outcome(linkat(AT_FDCWD, path_of(file), to->parent, to->name, AT_SYMLINK_FOLLOW)) : -EXDEV;
    close(file);
    return answer;
}

/* Landlock's first version refuses every rename and link between two folders. It is left to decide all other cases. */
long move_file(const struct request *request) {
    const uint64_t *arguments = request->arguments;
    bool links = request->call == SYS_linkat;
    int flags = links || request->call == SYS_renameat2 ? arguments[4] : 0;
#ifdef __x86_64__
    const uint64_t in_full[] = {AT_FDCWD, arguments[0], AT_FDCWD, arguments[1]};
    if (request->call == SYS_rename || request->call == SYS_link) arguments = in_full;
    if (request->call == SYS_link) links = true;
#endif
    struct entry from, to;
    find_entry(request->thread, arguments[0], arguments[1], &from);
    find_entry(request->thread, arguments[2], arguments[3], &to);
    long answer = GO_ON;
    if (is_own(from.parent) && is_own(to.parent) && !are_same(from.parent, to.parent))
        answer = links ? link_entry(&from, &to, flags)
                       : outcome(syscall(SYS_renameat2, from.parent, from.name, to.parent, to.name, flags));
    close(from.parent);
    close(to.parent);
    return answer;
}
