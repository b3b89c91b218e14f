/* The parent of an agent's program, which unlike a submission may do almost anything inside its own folder.
 *
 *     jailer OPTION... -- PROGRAM ARG...
 *     jailer -V       prints what this Linux can enforce
 *
 *     -s SOCKET   the control socket
 *     -m BYTES    the limit on the memory of all descendants together
 *     -t MOUNT    count what they store there as memory too
 *     -L PORT     listen on PORT in a private network, and hand that socket out
 *     -C PORT     confine the program with Landlock, and to TCP to PORT alone, or with 0 to any. After it may come:
 *     -w PATH     allow writing there; likewise -r allows reading, and -l listing
 *     -B          add the broker: see broker.c
 *     -F FOLDER   the broker keeps changes of metadata to FOLDER
 *     -T          the broker hands out terminals
 *
 * When the program ends, or the control socket closes, every descendant is killed. jail.py is the other end. */
#include "jailer.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#define FILE_BYTES (1L << 30)
#define WATCH_MS 100

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void send_fd(int channel, int fd) {
    union rights rights = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
    struct msghdr message = {NULL, 0, &(struct iovec){"L", 1}, 1, &rights, sizeof rights};
    if (sendmsg(channel, &message, 0) < 0) die("sendmsg");
    close(fd);
}

/* Returns -1 if the other end was closed instead. */
static int receive_fd(int channel) {
    int fd = -1;
    union rights rights = {{0}};
    struct msghdr message = {NULL, 0, &(struct iovec){&(char){0}, 1}, 1, &rights, sizeof rights};
    if (recvmsg(channel, &message, 0) > 0 && message.msg_controllen) memcpy(&fd, CMSG_DATA(&rights.header), sizeof fd);
    return fd;
}

static void hand_out_listener(int control, int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) die("listen");
    send_fd(control, listener);
}

/* Prints Landlock's version, whether calls can be brokered, and whether the broker can read a caller's memory. */
static int print_features(void) {
    drop_privileges();
    pid_t child = fork();
    if (child < 0) die("fork");
    if (!child) _exit(pause());
    char byte;
    bool reads = read_memory(child, (uintptr_t)&byte, &byte, 1) == 1;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    printf("%d %d %d\n", landlock_version(), can_broker(), reads);
    return 0;
}

static long long now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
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
    int control = -1;
    long long memory = 0;
    char **mounts = calloc(argc, sizeof *mounts), **next_mount = mounts;
    bool landlock = false;
    struct duties duties = {0};
    for (int option; (option = getopt(argc, argv, "+s:m:t:L:C:BF:Tl:r:w:V")) != -1;) {
        switch (option) {
        case 's': control = atoi(optarg); break;
        case 'm': memory = atoll(optarg); break;
        case 't': *next_mount++ = optarg; break;
        case 'L': hand_out_listener(control, atoi(optarg)); break;
        case 'C': start_rules(duties.port = atoi(optarg), true); landlock = true; break;
        case 'B': duties.brokered = true; break;
        case 'F': set_own_folder(optarg); duties.files = true; break;
        case 'T': reserve_terminals(); duties.terminals = true; break;
        case 'l': allow_path(optarg, LIST); break;
        case 'r': allow_path(optarg, READ); break;
        case 'w': allow_path(optarg, WRITE); break;
        case 'V': return print_features();
        default: return CANNOT_START;
        }
    }
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* The broker acts for the program, so it has the program's limits and no more rights. */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_BYTES, FILE_BYTES});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (landlock) drop_privileges();

    int channel[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel)) die("socketpair");
    pid_t child = fork();
    if (child < 0) die("fork");
    if (!child) {
        close(control);
        /* A launch by nohup or `&` ignores some signals, and the program would inherit that. */
        for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &blocked, NULL);
        setsid();
        if (landlock) {
            restrict_paths();
            int requests = restrict_agent(&duties);
            if (duties.brokered) send_fd(channel[1], requests);
        }
        execvp(argv[optind], argv + optind);
        die(argv[optind]);
    }
    close(channel[1]);

    enum { CONTROL, SIGNALS, REQUESTS, WATCHED };
    struct pollfd watched[] = {
        {control, POLLIN, 0},
        {signalfd(-1, &blocked, 0), POLLIN, 0},
        {receive_fd(channel[0]), POLLIN, 0},
    };
    struct signalfd_siginfo drained;
    int status = SIGKILL;
    long long measured = now_ms();
    for (bool ended = false; !ended && poll(watched, WATCHED, WATCH_MS) >= 0 && !watched[CONTROL].revents;) {
        if (now_ms() - measured >= WATCH_MS) {
            limit_memory(memory, mounts);
            measured = now_ms();
        }
        if (watched[REQUESTS].revents & POLLIN) serve_request(watched[REQUESTS].fd, &duties);
        else if (watched[REQUESTS].revents) watched[REQUESTS].fd = -1; /* no caller is left */
        if (!watched[SIGNALS].revents) continue;
        if (read(watched[SIGNALS].fd, &drained, sizeof drained) < 0) break;
        int each_status;
        for (pid_t each; (each = waitpid(-1, &each_status, WNOHANG)) > 0;)
            if (each == child) {
                ended = true;
                status = each_status;
            }
    }
    kill(-child, SIGKILL);
    kill_descendants();
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
