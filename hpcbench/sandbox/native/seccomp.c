/* Which system calls a process may make. Any call that is not named here fails with ENOSYS. So there are no
 * sockets, no shared memory with other processes, and no way to be woken or to have work done while frozen. */
#include "monitor.h"

#include "filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BTRFS_REQUESTS 0x94

static const int harmless[] = {
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_lseek, SYS_close, SYS_dup, SYS_dup3,
    SYS_fstat, SYS_newfstatat, SYS_faccessat, SYS_readlinkat, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_umask,
    SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_ftruncate, SYS_fsync, SYS_pipe2, SYS_ppoll, SYS_pselect6,
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_msync,
    SYS_futex, SYS_set_tid_address, SYS_set_robust_list, SYS_sched_yield, SYS_sched_getaffinity, SYS_getcpu,
    SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_get_priority_min, SYS_sched_get_priority_max,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_nanosleep, SYS_clock_nanosleep, SYS_times,
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getpgid,
    SYS_getrlimit, SYS_getrusage, SYS_getrandom, SYS_uname, SYS_sysinfo,
    SYS_execve, SYS_wait4, SYS_waitid, SYS_exit, SYS_exit_group,
#ifdef SYS_rseq
    SYS_rseq,
#endif
#ifdef __x86_64__
    SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_dup2, SYS_pipe,
    SYS_poll, SYS_select, SYS_pause, SYS_time, SYS_getpgrp, SYS_arch_prctl,
#endif
};

/* Before its third version Landlock lets a file that is opened for reading be truncated. */
static void allow_open(int call, int n) {
    rule_if(call, ARGUMENT(n), O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC, true, FAIL(EACCES));
    rule_if(call, ARGUMENT(n), O_ACCMODE, O_ACCMODE, true, FAIL(EACCES));
    rule(call, ALLOW);
}

/* A process may stop or abort itself. Any other fatal signal then shows that it was ended from outside. */
static void allow_own_signals(int call, int n) {
    require_value(call, ARGUMENT(0), getpid(), FAIL(EPERM));
    EACH(number, SIGSTOP, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGUSR1, SIGUSR2, __SIGRTMIN)
        allow_value(call, n, *number);
}

/* What a GPU's driver and the compilers of torch and Triton need. No socket can be connected or accepted on, and none
 * is of a type that sends without that. No descriptor can be given an owner to signal. */
static void allow_accelerator(void) {
    EACH(request, TIOCSTI, TIOCLINUX, FIOASYNC, FIOSETOWN, SIOCSPGRP)
        rule_if(SYS_ioctl, ARGUMENT(1), ALL_BITS, *request, true, FAIL(EPERM));
    /* File systems' own requests change a file's flags through a descriptor that only reads. No driver has these types. */
    EACH(type, 'f', 'v', 'X', BTRFS_REQUESTS) rule_if(SYS_ioctl, ARGUMENT(1), 0xFF00, *type << 8, true, FAIL(ENOTTY));
    EACH(call, SYS_socket, SYS_socketpair) {
        require_value(*call, ARGUMENT(0), AF_UNIX, FAIL(EAFNOSUPPORT));
        EACH(type, SOCK_STREAM, SOCK_SEQPACKET) rule_if(*call, ARGUMENT(1), 0xF, *type, true, ALLOW);
    }
    EACH(command, F_SETFL, F_ADD_SEALS) allow_value(SYS_fcntl, 1, *command);
    EACH(option, PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ) allow_value(SYS_prctl, 0, *option);
    EACH(call, SYS_ioctl, SYS_bind, SYS_listen, SYS_setsockopt, SYS_getsockopt, SYS_getsockname, SYS_shutdown,
         SYS_sendto, SYS_sendmsg, SYS_recvfrom, SYS_recvmsg, SYS_eventfd2, SYS_epoll_create1, SYS_epoll_ctl,
         SYS_epoll_pwait, SYS_madvise, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_mlock, SYS_munlock,
         SYS_mincore, SYS_statfs, SYS_fstatfs, SYS_statx, SYS_symlinkat, SYS_linkat, SYS_renameat2, SYS_fchdir)
        rule(*call, ALLOW);
    rule(SYS_connect, FAIL(ENOENT)); /* a driver looks for its vendor's daemons, and does without */
    /* Landlock does not cover these, and a lock could stall a judge. They do nothing, and say that they worked. */
    EACH(call, SYS_flock, SYS_fchmod, SYS_fchmodat, SYS_utimensat, SYS_sched_setscheduler) rule(*call, FAIL(0));
    EACH(call, SYS_setresuid, SYS_setresgid) rule(*call, FAIL(0)); /* make resets its ids to start each command */
    EACH(command, F_SETLK, F_SETLKW) rule_if(SYS_fcntl, ARGUMENT(1), ALL_BITS, *command, true, FAIL(0));
#ifdef __x86_64__
    EACH(call, SYS_eventfd, SYS_epoll_wait, SYS_symlink, SYS_link) rule(*call, ALLOW);
    rule(SYS_chmod, FAIL(0));
#endif
}

/* What a rank needs to find the others. It gives up the calls that make connections before it loads a source: seal.c. */
static void allow_network(void) {
    EACH(family, AF_INET, AF_INET6, AF_UNIX, AF_NETLINK) allow_value(SYS_socket, 0, *family);
    allow_value(SYS_socketpair, 0, AF_UNIX);
    EACH(request, FIONBIO, FIONREAD, SIOCGIFCONF, SIOCGIFFLAGS, SIOCGIFADDR, SIOCGIFNETMASK, SIOCGIFMTU, SIOCGIFHWADDR,
         SIOCGIFINDEX, SIOCGIFNAME) allow_value(SYS_ioctl, 1, *request);
    allow_value(SYS_fcntl, 1, F_SETFL);
    EACH(call, SYS_bind, SYS_listen, SYS_connect, SYS_accept, SYS_accept4, SYS_setsockopt, SYS_getsockopt,
         SYS_getsockname, SYS_getpeername, SYS_shutdown, SYS_sendto, SYS_sendmsg, SYS_recvfrom, SYS_recvmsg,
         SYS_eventfd2, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_statfs, SYS_fstatfs, SYS_seccomp)
        rule(*call, ALLOW);
#ifdef __x86_64__
    EACH(call, SYS_epoll_create, SYS_epoll_wait) rule(*call, ALLOW);
#endif
}

/* ncu follows its target through named pipes, and connects to a Unix socket on which that listens. The profiler's
 * filter is its target's too, until the target adds one of its own that has no connect. */
static void allow_profiling(enum part part) {
    rule_if(SYS_mknodat, ARGUMENT(2), S_IFMT, S_IFIFO, true, ALLOW);
    EACH(call, SYS_accept, SYS_accept4, SYS_getpeername, SYS_timerfd_create, SYS_timerfd_settime) rule(*call, ALLOW);
    allow_value(SYS_kill, 1, 0);
#ifdef __x86_64__
    rule_if(SYS_mknod, ARGUMENT(1), S_IFMT, S_IFIFO, true, ALLOW);
#endif
    if (part == PROFILED) return;
    EACH(call, SYS_connect, 444, 445, 446) rule(*call, ALLOW); /* Landlock's three, which old headers lack */
    EACH(option, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER) allow_value(SYS_prctl, 0, *option);
}

void restrict_calls(bool may_fork, bool accelerated, bool networked, enum part part) {
    /* Linux tries a new filter on every call's number, to skip it later for those that it always allows. That takes
     * longer than all the calls of a compiler or a worker could save, and it gives up once a filter reads an argument. */
    if (!accelerated && !networked) load(ARGUMENT(0));
    load(offsetof(struct seccomp_data, arch));
    emit(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0);
    answer(KILL);
    load(offsetof(struct seccomp_data, nr));

    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++) rule(harmless[i], ALLOW);
    if (part != ALONE) allow_profiling(part);
    if (networked) allow_network();
    if (accelerated) allow_accelerator();
    allow_open(SYS_openat, 2);
    allow_own_signals(SYS_kill, 1);
    allow_own_signals(SYS_tgkill, 2);
    rule_if(SYS_clone, ARGUMENT(0), CLONE_THREAD, CLONE_THREAD, true, ALLOW);
    rule(SYS_clone, may_fork ? ALLOW : KILL);
#ifdef __x86_64__
    allow_open(SYS_open, 1);
    EACH(call, SYS_fork, SYS_vfork) rule(*call, may_fork ? ALLOW : KILL);
#endif
    EACH(call, SYS_timer_create, SYS_io_setup, SYS_mq_notify, SYS_ptrace) rule(*call, KILL);

    /* Threads stay on their lane, and a runtime that binds them carries on. */
    rule(SYS_sched_setaffinity, FAIL(0));
    /* Other advice can unmap shared pages from the baseline's process, and so slow it. */
    EACH(advice, MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED, MADV_HUGEPAGE,
         MADV_NOHUGEPAGE) allow_value(SYS_madvise, 2, *advice);
    EACH(command, F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL) allow_value(SYS_fcntl, 1, *command);
    EACH(request, FIOCLEX, FIONCLEX) allow_value(SYS_ioctl, 1, *request);
    rule(SYS_ioctl, FAIL(ENOTTY));
    /* Limits may be read only: a lowered one could pass off a failure as the machine's. */
    require_value(SYS_prlimit64, ARGUMENT(2), 0, FAIL(EPERM));
    require_value(SYS_prlimit64, ARGUMENT(2) + 4, 0, FAIL(EPERM));
    rule(SYS_prlimit64, ALLOW);
    answer(FAIL(ENOSYS));

    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, program})) die("seccomp");
}
