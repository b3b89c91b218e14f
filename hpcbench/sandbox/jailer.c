/* The parent of an agent's program, which unlike a submission may do almost anything inside its own folder.
 *
 *     jailer -s SOCKET -m BYTES [-t MOUNT]... [-L PORT] [-C PORT] [-l|-r|-w PATH]... -- PROGRAM ARG...
 *
 * -L listens on PORT in a private network, and hands that socket out. -C allows TCP to PORT alone. When the program
 * ends, or the control socket closes, every descendant is killed. -m limits their memory, with what they store in each
 * -t. jail.py is the other end. */
#include "warden.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FILE_BYTES (1L << 30)
#define WATCH_MS 100

enum { IO_URING_SETUP = 425, X32_CALLS = 0x40000000 };

static void hand_out_listener(int control, int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) die("listen");
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof(int))]; } rights = {
        {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS},
    };
    memcpy(CMSG_DATA(&rights.header), &listener, sizeof listener);
    struct msghdr message = {NULL, 0, &(struct iovec){"L", 1}, 1, &rights, sizeof rights};
    if (sendmsg(control, &message, 0) < 0) die("sendmsg");
    close(listener);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define MASK(bits) BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits)
#define IF(test, value, skip_if_true, skip_if_false) BPF_JUMP(BPF_JMP | test | BPF_K, value, skip_if_true, skip_if_false)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES)
#define REFUSE_FAST_OPEN(call, flags) IF(BPF_JEQ, call, 0, 4), LOAD(flags), IF(BPF_JSET, MSG_FASTOPEN, 0, 1), REFUSE, ALLOW

/* Landlock sees only TCP's connect. This closes the other ways out: UDP, the host's unix sockets, and Fast Open. */
static void restrict_sockets(bool tcp_only) {
    struct sock_filter program[] = {
        LOAD(arch), IF(BPF_JEQ, ARCHITECTURE, 1, 0), REFUSE,
        LOAD(nr), IF(BPF_JGE, X32_CALLS, 1, 0), IF(BPF_JEQ, IO_URING_SETUP, 0, 1), REFUSE,
        REFUSE_FAST_OPEN(SYS_sendto, args[3]),
        REFUSE_FAST_OPEN(SYS_sendmsg, args[2]),
        REFUSE_FAST_OPEN(SYS_sendmmsg, args[3]),
        IF(BPF_JEQ, SYS_socketpair, 0, 6),
            LOAD(args[1]), MASK(0xf), IF(BPF_JEQ, SOCK_STREAM, 2, 0), IF(BPF_JEQ, SOCK_SEQPACKET, 1, 0), REFUSE, ALLOW,
        IF(BPF_JEQ, SYS_socket, 1, 0), ALLOW,
        LOAD(args[0]), IF(BPF_JEQ, AF_INET, 2, 0), IF(BPF_JEQ, AF_INET6, 1, 0), REFUSE,
        LOAD(args[1]), MASK(0xf), IF(BPF_JEQ, SOCK_STREAM, 1, !tcp_only), REFUSE,
        LOAD(args[2]), IF(BPF_JEQ, 0, 2, 0), IF(BPF_JEQ, IPPROTO_TCP, 1, !tcp_only), REFUSE,
        ALLOW,
    };
    struct sock_fprog filter = {sizeof program / sizeof *program, program};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) die("seccomp");
}

/* Orphans become this process's children, so killing children until there are none kills every descendant. */
static void kill_descendants(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    do {
        FILE *children = fopen(path, "r");
        if (!children) return;
        for (int child; fscanf(children, "%d", &child) == 1;) kill(child, SIGKILL);
        fclose(children);
    } while (wait(NULL) > 0);
}

int main(int argc, char **argv) {
    int control = -1, port = 0;
    long long memory = 0;
    char **mounts = calloc(argc, sizeof *mounts), **next_mount = mounts;
    bool landlock = false;
    for (int option; (option = getopt(argc, argv, "+s:m:t:L:C:l:r:w:")) != -1;) {
        switch (option) {
        case 's': control = atoi(optarg); break;
        case 'm': memory = atoll(optarg); break;
        case 't': *next_mount++ = optarg; break;
        case 'L': hand_out_listener(control, atoi(optarg)); break;
        case 'C': port = atoi(optarg); break;
        case 'l': allow_path(optarg, LIST); break;
        case 'r': allow_path(optarg, READ); break;
        case 'w': allow_path(optarg, WRITE); landlock = true; break;
        default: return CANNOT_START;
        }
    }
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t child = fork();
    if (child < 0) die("fork");
    if (!child) {
        close(control);
        sigprocmask(SIG_UNBLOCK, &blocked, NULL);
        setsid();
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_BYTES, FILE_BYTES});
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (landlock) {
            drop_privileges();
            restrict_ports_and_signals(port);
            restrict_paths();
            restrict_sockets(port);
        }
        execvp(argv[optind], argv + optind);
        die(argv[optind]);
    }

    struct pollfd watched[] = {{control, POLLIN, 0}, {signalfd(-1, &blocked, 0), POLLIN, 0}};
    struct signalfd_siginfo drained;
    int status = SIGKILL;
    for (bool ended = false; !ended && poll(watched, 2, WATCH_MS) >= 0 && !watched[0].revents;) {
        limit_memory(memory, mounts);
        if (!watched[1].revents) continue;
        if (read(watched[1].fd, &drained, sizeof drained) < 0) break;
        int each_status;
        for (pid_t each; (each = waitpid(-1, &each_status, WNOHANG)) > 0;)
            if (each == child) ended = true, status = each_status;
    }
    kill(-child, SIGKILL);
    kill_descendants();
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
