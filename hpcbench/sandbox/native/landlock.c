/* Which files and ports a process may open. The constants are spelled out, as many clusters' headers lack them. */
#include "monitor.h"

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
static uint64_t handled; /* the rights that are refused unless a rule gives them */

/* Returns 0 without Landlock. */
int landlock_version(void) {
    long version = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
    return version < 0 ? 0 : version;
}

/* All goes in one rule set, since a second one would refuse to move any file between folders. Port 0 leaves TCP alone. */
void start_rules(int port, bool scoped) {
    int version = landlock_version();
    bool ports = port && version >= LANDLOCK_PORTS;
    handled = RIGHTS_OF_VERSION_1;
    if (version >= LANDLOCK_MOVES) handled |= REFER;
    if (version >= LANDLOCK_TRUNCATE) handled |= TRUNCATE;
    bool signals = scoped && version >= LANDLOCK_SIGNALS;
    uint64_t kinds[] = {handled, ports ? CONNECT_TCP : 0, signals ? SCOPE_SOCKETS_AND_SIGNALS : 0};
    if ((ruleset = syscall(CREATE_RULESET, kinds, sizeof kinds, 0)) < 0) die("Landlock");
    if (ports && syscall(ADD_RULE, ruleset, NET_PORT, (uint64_t[]){CONNECT_TCP, port}, 0)) die("Landlock for TCP");
}

static uint64_t rights_for(enum access access) {
    if (access == WRITE) return handled;
    return access == READ ? EXECUTE | READ_FILE | READ_DIR : READ_DIR;
}

void allow_path(const char *path, enum access access) {
    if (ruleset < 0) start_rules(0, false);
    struct __attribute__((packed)) { uint64_t rights; int32_t fd; } rule = {
        rights_for(access),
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
