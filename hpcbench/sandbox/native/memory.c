/* Holds a jailer's descendants, together, to a limit on the memory that they have touched.
 *
 * A cgroup is seldom ours to make. An rlimit binds each process alone, and counts what sanitizers only reserve. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct usage {
    long long total, largest; /* bytes */
    int pid;                  /* of the largest */
};

static long long bytes_of(int pid) {
    char line[256];
    long long total = 0, kib;
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "r");
    if (!status) return 0;
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "RssAnon: %lld", &kib) == 1 || sscanf(line, "RssShmem: %lld", &kib) == 1 ||
            sscanf(line, "VmSwap: %lld", &kib) == 1)
            total += kib << 10;
    fclose(status);
    return total;
}

static void add_descendants(int parent, struct usage *usage) {
    char pattern[64];
    glob_t lists;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    if (glob(pattern, GLOB_NOSORT, NULL, &lists)) return;
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        FILE *children = fopen(lists.gl_pathv[i], "r");
        if (!children) continue;
        for (int child; fscanf(children, "%d", &child) == 1;) {
            long long bytes = bytes_of(child);
            usage->total += bytes;
            if (bytes > usage->largest) {
                usage->largest = bytes;
                usage->pid = child;
            }
            add_descendants(child, usage);
        }
        fclose(children);
    }
    globfree(&lists);
}

/* Kills the largest while they are over the limit, as Linux would. `mounts` are their own, in memory, and end in NULL. */
void limit_memory(long long limit, char *const *mounts) {
    static int reported;
    struct usage usage = {0};
    for (struct statvfs mount; *mounts; mounts++)
        if (!statvfs(*mounts, &mount)) usage.total += (mount.f_blocks - mount.f_bfree) * mount.f_frsize;
    add_descendants(getpid(), &usage);
    if (usage.total <= limit || !usage.pid) return;
    kill(usage.pid, SIGKILL);
    if (reported != usage.pid)
        fprintf(stderr, "[killed a process: together they may use %.3g GiB of memory]\n", limit / 0x1p30);
    reported = usage.pid;
}
