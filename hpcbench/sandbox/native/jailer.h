/* What the jailer's files share. */
#include "monitor.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#define NO_ARGUMENT (-1)
#define GO_ON LONG_MIN /* an answer: the kernel makes the call itself, under Landlock's rules */

/* What the jailer enforces besides Landlock's rules for paths. */
struct duties {
    int port;       /* the one that may be reached; 0 for any */
    bool brokered;  /* this process answers some of the program's calls */
    bool files;     /* among them, those that change metadata */
    bool terminals; /* and those that ask for a terminal */
};

/* Linux's seccomp_notif, which many clusters' headers lack. */
struct request {
    uint64_t id;
    uint32_t thread, flags;
    int32_t call;
    uint32_t architecture;
    uint64_t address, arguments[6];
};

/* agent_filter.c */
bool can_broker(void);
int restrict_agent(const struct duties *duties);

/* broker.c */
void reserve_terminals(void);
void serve_request(int requests, const struct duties *duties);

/* broker_files.c. An answer is the call's result, or minus an errno. */
enum change { MODE, OWNER, TIME_SECONDS, TIME_MICROSECONDS, TIME_NANOSECONDS, SET_ATTRIBUTE, REMOVE_ATTRIBUTE, SIZE };
struct file_call {
    int call; /* -1 ends the list */
    enum change change;
    int folder, path, flags, value; /* which argument holds each; further values follow the first */
    bool keeps_link;                /* it changes a symbolic link itself */
};
extern const struct file_call file_calls[];
void set_own_folder(const char *path);
long change_file(const struct request *request, const struct file_call *call);
long move_file(const struct request *request);

/* caller.c */
ssize_t read_memory(pid_t thread, uint64_t address, void *buffer, size_t bytes);
int read_text(pid_t thread, uint64_t address, char text[PATH_MAX]);
long proc_number(pid_t thread, const char *file, const char *format);
int open_as_caller(pid_t thread, int folder, const char *path, int flags);

/* memory.c */
void limit_memory(long long limit, char *const *mounts);
