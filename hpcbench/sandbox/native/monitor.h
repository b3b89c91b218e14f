/* What the files of the monitor and of the jailer share. */
#define _GNU_SOURCE
#include <linux/audit.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "the sandbox knows the system calls of x86-64 and AArch64 only"
#endif

#define CANNOT_START 125 /* the exit code when the program could not be confined or run */

static inline _Noreturn void die(const char *what) {
    perror(what);
    _exit(CANNOT_START);
}

static inline void drop_privileges(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, &header, none)) die("dropping privileges");
}

/* landlock.c: allow_path() collects rules, and restrict_paths() puts them in force for good. */
/* The version of Landlock that added each feature. */
enum { LANDLOCK_MOVES = 2, LANDLOCK_TRUNCATE = 3, LANDLOCK_PORTS = 4, LANDLOCK_SIGNALS = 6 };
enum access { LIST, READ, WRITE };
int landlock_version(void);
void start_rules(int port, bool scoped);
void allow_path(const char *path, enum access access);
void restrict_paths(void);

/* seccomp.c: restrict_calls() installs the filter. `part` is the part that the process plays in profiling. */
enum part { ALONE, PROFILER, PROFILED };
void restrict_calls(bool may_fork, bool accelerated, bool networked, enum part part);
