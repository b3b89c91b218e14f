/* Which files and ports a process may open. The constants are spelled out, as many clusters' headers lack them. */
#include "warden.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446, ASK_VERSION = 1, PATH_BENEATH = 1 };
enum { NET_PORT = 2, CONNECT_TCP = 2, SCOPE_SOCKETS_AND_SIGNALS = 3 };
enum {
    EXECUTE = 1 << 0, WRITE_FILE = 1 << 1, READ_FILE = 1 << 2, READ_DIR = 1 << 3,
    RIGHTS_OF_VERSION_1 = (1 << 13) - 1, REFER = 1 << 13, TRUNCATE = 1 << 14,
};

static int ruleset = -1;
static uint64_t handled;

void allow_path(const char *path, enum access access) {
    if (ruleset < 0) {
        long version = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
        handled = RIGHTS_OF_VERSION_1 | (version >= 2 ? REFER : 0) | (version >= 3 ? TRUNCATE : 0);
        if ((ruleset = syscall(CREATE_RULESET, &handled, sizeof handled, 0)) < 0) die("Landlock");
    }
    struct __attribute__((packed)) { uint64_t rights; int32_t fd; } rule = {
        access == WRITE ? handled : access == READ ? EXECUTE | READ_FILE | READ_DIR : READ_DIR,
        open(path, O_PATH | O_CLOEXEC),
    };
    struct stat status;
    if (rule.fd < 0) return; /* what cannot be reached needs no rule */
    if (fstat(rule.fd, &status)) die(path);
    if (!S_ISDIR(status.st_mode)) rule.rights &= EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;
    if (syscall(ADD_RULE, ruleset, PATH_BENEATH, &rule, 0)) die(path);
    close(rule.fd);
}

void restrict_paths(void) {
    if (syscall(RESTRICT_SELF, ruleset, 0) || close(ruleset)) die("Landlock");
}

/* A second Landlock layer. With port 0 it leaves TCP alone. */
void restrict_ports_and_signals(int port) {
    long version = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
    uint64_t handled[] = {0, port ? CONNECT_TCP : 0, version >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0};
    if (!handled[1] && !handled[2]) return;
    int ruleset = syscall(CREATE_RULESET, handled, sizeof handled, 0);
    if (ruleset < 0 || (port && syscall(ADD_RULE, ruleset, NET_PORT, (uint64_t[]){CONNECT_TCP, port}, 0)) ||
        syscall(RESTRICT_SELF, ruleset, 0))
        die("Landlock for TCP");
}
