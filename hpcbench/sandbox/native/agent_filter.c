/* The system calls by which an agent could get round Landlock. Each fails, or waits for broker.c. All others are made. */
#include "jailer.h"

#include "filter.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#define ASK_BROKER 0x7FC00000U
#define SOCKET_TYPE 0xF
#define REQUEST_TYPE 0xFF00

enum { NEW_LISTENER = 1 << 3, WAIT_KILLABLE = 1 << 5 };
enum {
    PIDFD_SEND_SIGNAL = 424, IO_URING_SETUP = 425, OPEN_TREE = 428, FSOPEN = 430, FSPICK = 433, OPENAT2 = 437,
    NEWEST_CALL = 462, /* mseal. setxattrat and file_setattr are among the later ones, and so are all of x32's. */
};

static int install(unsigned flags) {
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){length, program});
}

/* A process has one broker at most, and some container runtimes are one. This leaves the caller with a filter. */
bool can_broker(void) {
    answer(ALLOW);
    return install(NEW_LISTENER) >= 0;
}

static void restrict_open(int call, int n, const struct duties *duties) {
    /* Landlock asks no right of an open that neither reads nor writes, and such a descriptor still takes ioctls. */
    rule_if(call, ARGUMENT(n), O_ACCMODE, O_ACCMODE, true, FAIL(EACCES));
    if (landlock_version() < LANDLOCK_TRUNCATE)
        rule_if(call, ARGUMENT(n), O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC, true, FAIL(EACCES));
    if (duties->terminals) rule_if(call, ARGUMENT(n), O_ACCMODE | O_CREAT, O_RDWR, true, ASK_BROKER);
}

static void restrict_files(const struct duties *duties) {
    restrict_open(SYS_openat, 2, duties);
#ifdef __x86_64__
    restrict_open(SYS_open, 1, duties);
#endif
    /* Terminals' requests and the general ones have type T. A file system's own can change a file that is only read. */
    rule_if(SYS_ioctl, ARGUMENT(1), REQUEST_TYPE, 'T' << 8, false, FAIL(ENOTTY));
    rule_if(SYS_fcntl, ARGUMENT(1), ALL_BITS, F_SETLEASE, true, FAIL(EACCES)); /* a lease stalls the user, or the broker */
    if (!duties->files) {
        if (landlock_version() < LANDLOCK_TRUNCATE) rule(SYS_truncate, FAIL(EACCES));
        return;
    }
    for (const struct file_call *each = file_calls; each->call != -1; each++) rule(each->call, ASK_BROKER);
    if (landlock_version() >= LANDLOCK_MOVES) return;
    EACH(call, SYS_renameat, SYS_renameat2, SYS_linkat) rule(*call, ASK_BROKER);
#ifdef __x86_64__
    EACH(call, SYS_rename, SYS_link) rule(*call, ASK_BROKER);
#endif
}

/* No Unix socket can be made but a connected pair, so none of the host's can be reached. */
static void restrict_sockets(const struct duties *duties) {
    require_value(SYS_socketpair, ARGUMENT(0), AF_UNIX, FAIL(EACCES));
    EACH(type, SOCK_STREAM, SOCK_SEQPACKET) rule_if(SYS_socketpair, ARGUMENT(1), SOCKET_TYPE, *type, true, ALLOW);
    rule(SYS_socketpair, FAIL(EACCES));
    if (duties->port) {
        rule_if(SYS_socket, ARGUMENT(1), SOCKET_TYPE, SOCK_STREAM, false, FAIL(EACCES));
        skip_unless(SYS_socket, 5); /* MPTCP, SCTP and SMC are streams too */
        load(ARGUMENT(2));
        emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 2, 0);
        emit(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 1, 0);
        answer(FAIL(EACCES));
        load(offsetof(struct seccomp_data, nr));
        /* Another host could call in, and Fast Open connects by sending. */
        EACH(call, SYS_bind, SYS_listen) rule(*call, FAIL(EACCES));
        rule_if(SYS_sendmsg, ARGUMENT(2), MSG_FASTOPEN, 0, false, FAIL(EACCES));
        EACH(call, SYS_sendto, SYS_sendmmsg) rule_if(*call, ARGUMENT(3), MSG_FASTOPEN, 0, false, FAIL(EACCES));
        if (duties->brokered) rule(SYS_connect, ASK_BROKER);
    }
    EACH(family, AF_INET, AF_INET6) allow_value(SYS_socket, 0, *family);
    rule(SYS_socket, FAIL(EACCES));
}

static void restrict_signals(void) {
    rule_if(SYS_prlimit64, ARGUMENT(0), ALL_BITS, 0, false, ASK_BROKER); /* a lowered limit kills, too */
    if (landlock_version() >= LANDLOCK_SIGNALS) return;
    EACH(call, SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo) rule(*call, ASK_BROKER);
    rule(PIDFD_SEND_SIGNAL, FAIL(ENOSYS));
    EACH(command, F_SETOWN, F_SETOWN_EX) rule_if(SYS_fcntl, ARGUMENT(1), ALL_BITS, *command, true, FAIL(EPERM));
}

/* Returns the descriptor that the broker's requests arrive on, if there is to be one. */
int restrict_agent(const struct duties *duties) {
    load(offsetof(struct seccomp_data, arch));
    emit(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0);
    answer(FAIL(ENOSYS));
    load(offsetof(struct seccomp_data, nr));
    emit(BPF_JMP | BPF_JGT | BPF_K, NEWEST_CALL, 0, 1);
    answer(FAIL(ENOSYS));

    /* A filter cannot see what the first two do. The next four reach a file by another path than its own. */
    EACH(call, IO_URING_SETUP, OPENAT2, SYS_open_by_handle_at, OPEN_TREE, FSOPEN, FSPICK) rule(*call, FAIL(ENOSYS));
    /* Keyrings hold the user's Kerberos tickets, and have the kernel ask a name server. */
    EACH(call, SYS_keyctl, SYS_add_key, SYS_request_key) rule(*call, FAIL(ENOSYS));
    /* Were the jailer to die, a broker of the agent's own would be asked in its place. */
    rule_if(SYS_seccomp, ARGUMENT(1), NEW_LISTENER, 0, false, FAIL(EBUSY));
    restrict_files(duties);
    restrict_sockets(duties);
    if (duties->brokered) {
        restrict_signals();
        /* The broker could not serve a process that has closed itself to debuggers. That call succeeds, and does nothing. */
        rule_if(SYS_prctl, ARGUMENT(0), ALL_BITS, PR_SET_DUMPABLE, true, FAIL(0));
    }
    answer(ALLOW);

    /* From Linux 5.19 a signal need not interrupt a call that the broker has begun on. */
    int result = install(duties->brokered ? NEW_LISTENER | WAIT_KILLABLE : 0);
    if (result < 0 && errno == EINVAL && duties->brokered) result = install(NEW_LISTENER);
    if (result < 0) die("seccomp");
    return result;
}
