/* The broker answers the calls that agent_filter.c holds up, since neither Landlock nor a filter can judge them.
 *
 * Another thread of the caller can change its memory after the broker has read it. So an answer is GO_ON only where
 * Landlock checks the call anyway, or where all that matters is in registers. Otherwise the broker does the work. */
#include "jailer.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define TERMINALS 16 /* a machine has 4,096 for all its users */

/* Linux's seccomp_notif_resp and seccomp_notif_addfd. */
struct response { uint64_t id; int64_t value; int32_t error; uint32_t flags; };
struct added_fd { uint64_t id; uint32_t flags, ours, theirs, their_flags; };
#define RECEIVE _IOWR('!', 0, struct request)
#define RESPOND _IOWR('!', 1, struct response)
#define GIVE _IOW('!', 3, struct added_fd)
enum { CONTINUE = 1, AT_THIS_NUMBER = 1, ANY_NUMBER = -1 };

static int terminals[TERMINALS], terminals_left;

/* Gives the caller `fd`, with these flags of open. Returns its number there, or minus an errno. */
static long give(int requests, const struct request *request, int fd, int number, int flags) {
    struct added_fd added = {request->id, 0, fd, 0, flags & O_CLOEXEC};
    if (number != ANY_NUMBER) {
        added.flags = AT_THIS_NUMBER;
        added.theirs = number;
    }
    fcntl(fd, F_SETFL, flags & O_NONBLOCK);
    long given = ioctl(requests, GIVE, &added);
    return given < 0 ? -errno : given;
}

/* Landlock's rules are fixed before the program starts, so its terminals are made first, each with a rule of its own.
 * A rule holds for that terminal alone, and not for a later one with the same number. */
void reserve_terminals(void) {
    while (terminals_left < TERMINALS) {
        int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
        const char *name = master < 0 ? NULL : ptsname(master);
        if (!name) return;
        allow_path(name, WRITE);
        terminals[terminals_left++] = master;
    }
}

static long open_terminal(int requests, const struct request *request, const uint64_t *path_and_flags) {
    char path[PATH_MAX];
    if (read_text(request->thread, path_and_flags[0], path) || strcmp(path, "/dev/ptmx")) return GO_ON;
    if (!terminals_left) return -ENOSPC;
    long answer = give(requests, request, terminals[terminals_left - 1], ANY_NUMBER, path_and_flags[1]);
    if (answer >= 0) close(terminals[--terminals_left]);
    return answer;
}

/* The caller's socket is replaced by one that is connected to the gateway, so no address of the caller's is ever used.
 * That address only decides whether to refuse. Where it cannot be read, every connection leads to the gateway. */
static long connect_to_gateway(int requests, const struct request *request, int port) {
    struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {AF_INET6, htons(port), 0, {{{[10] = 0xFF, 0xFF, 127, 0, 0, 1}}}, 0};
    char asked[sizeof six] = {0}, file[32];
    size_t bytes = (socklen_t)request->arguments[2] < sizeof six ? sizeof four : sizeof six;
    bool known = read_memory(request->thread, request->arguments[1], asked, bytes) >= 0 || errno == EFAULT;
    bool is_six = !memcmp(asked, &six, sizeof six);
    if (known && !is_six && memcmp(asked, &four, sizeof four - sizeof four.sin_zero)) return -EACCES;

    int number = request->arguments[0];
    snprintf(file, sizeof file, "fdinfo/%d", number);
    long flags = proc_number(request->thread, file, "flags: %lo");
    if (flags < 0) return -EBADF;
    int fd = socket(is_six ? AF_INET6 : AF_INET, SOCK_STREAM, 0);
    if (fd < 0) return -errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)); /* the caller's own options are lost */
    int failed = is_six ? connect(fd, (void *)&six, sizeof six) : connect(fd, (void *)&four, sizeof four);
    long answer = failed ? -errno : give(requests, request, fd, number, flags);
    close(fd);
    return answer < 0 ? answer : 0;
}

/* Answers GO_ON for a descendant of this process. An ancestor that ends during the climb leaves its children to
 * another, so the climb then starts again. */
static long check_process(pid_t process) {
    for (int tries = 0; tries < 3; tries++) {
        long ancestor = proc_number(process, "status", "PPid: %ld");
        if (ancestor < 0) return -ESRCH;
        while (ancestor > 0 && ancestor != getpid()) ancestor = proc_number(ancestor, "status", "PPid: %ld");
        if (ancestor >= 0) return ancestor ? GO_ON : -EPERM;
    }
    return -EPERM;
}

/* A group lies within a session, and the program has its own. So one member speaks for all. */
static long check_group(pid_t group) {
    glob_t processes;
    long answer = -ESRCH;
    if (glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes)) return answer;
    for (size_t i = 0; i < processes.gl_pathc && answer == -ESRCH; i++) {
        pid_t process = atoi(processes.gl_pathv[i] + strlen("/proc/"));
        if (getpgid(process) == group) answer = check_process(process);
    }
    globfree(&processes);
    return answer;
}

static long check_signal(pid_t target) {
    if (target == -1 || target == INT_MIN) return -EPERM;
    if (target == 0) return GO_ON; /* the caller's own group */
    return target > 0 ? check_process(target) : check_group(-target);
}

static long decide(int requests, const struct request *request, const struct duties *duties) {
    for (const struct file_call *each = file_calls; each->call != -1; each++)
        if (each->call == request->call) return change_file(request, each);
    switch (request->call) {
    case SYS_connect: return connect_to_gateway(requests, request, duties->port);
    case SYS_openat: return open_terminal(requests, request, request->arguments + 1);
    case SYS_kill:
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_prlimit64: return check_signal(request->arguments[0]);
#ifdef __x86_64__
    case SYS_open: return open_terminal(requests, request, request->arguments);
    case SYS_rename:
    case SYS_link:
#endif
    case SYS_renameat:
    case SYS_renameat2:
    case SYS_linkat: return move_file(request);
    default: return -ENOSYS;
    }
}

void serve_request(int requests, const struct duties *duties) {
    struct request request = {0};
    if (ioctl(requests, RECEIVE, &request)) return; /* a signal has interrupted the caller */
    long answer = decide(requests, &request, duties);
    struct response response = {.id = request.id};
    if (answer == GO_ON) response.flags = CONTINUE;
    else if (answer < 0) response.error = answer;
    else response.value = answer;
    ioctl(requests, RESPOND, &response);
}
