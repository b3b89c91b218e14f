/* A second filter, which a rank puts on all its threads once it has reached the others, and before it loads a source.
 * Filters only add up, so nothing can take it off. The first, in seccomp.c, has checked the architecture. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), DENY
/* TCP Fast Open connects a socket by sending on it. */
#define REFUSE_FAST_OPEN(call, n) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4), LOAD(args[n]), \
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MSG_FASTOPEN, 0, 1), DENY, ALLOW

static struct sock_filter open_network[] = {LOAD(nr), REFUSE(SYS_seccomp), ALLOW};
static struct sock_filter sealed_network[] = {
    LOAD(nr), REFUSE(SYS_seccomp), REFUSE(SYS_socket), REFUSE(SYS_socketpair), REFUSE(SYS_bind), REFUSE(SYS_listen),
    REFUSE(SYS_connect), REFUSE(SYS_accept), REFUSE(SYS_accept4),
    REFUSE_FAST_OPEN(SYS_sendto, 3), REFUSE_FAST_OPEN(SYS_sendmsg, 2), ALLOW,
};

static _Noreturn void fail(const char *why) {
    fprintf(stderr, "The rank cannot be sealed: %s\n", why);
    _exit(1);
}

static void install(struct sock_filter *filter, size_t bytes) {
    struct sock_fprog program = {bytes / sizeof *filter, filter};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program)) fail(strerror(errno));
}

/* Returns a socket's option, or 0 for what is not a socket. */
static int option(int fd, int name) {
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* `network` is "sealed", "open", or "none" where there is no isolation. */
void seal(const char *network) {
    if (!strcmp(network, "none")) return;
    if (!strcmp(network, "open")) return install(open_network, sizeof open_network);
    install(sealed_network, sizeof sealed_network);
    /* A datagram socket sends without connecting. UCX holds one, to wake ranks that sleep, and MPI's never do. */
    for (int fd = 0, end = sysconf(_SC_OPEN_MAX); fd < end; fd++) {
        int type = option(fd, SO_TYPE);
        if (type && type != SOCK_STREAM && (option(fd, SO_DOMAIN) != AF_UNIX || shutdown(fd, SHUT_WR)))
            fail("its runtime holds a socket that can send anywhere");
    }
}
