/* Writing a seccomp filter, rule by rule. A program includes this once. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

#define ALLOW SECCOMP_RET_ALLOW
#define KILL 0x80000000U /* the whole process, with SIGSYS */
#define FAIL(code) (SECCOMP_RET_ERRNO | (code)) /* with 0, the call does nothing and seems to succeed */
#define ARGUMENT(n) offsetof(struct seccomp_data, args[n]) /* its low half */
#define ALL_BITS (~0U)
/* A loop in which `name` points to each of the given numbers in turn. */
#define EACH(name, ...) for (const int *name = (const int[]){__VA_ARGS__, -1}; *name != -1; name++)

static struct sock_filter program[1024];
static unsigned short length;

static inline void emit(int code, unsigned value, int skip_if_true, int skip_if_false) {
    program[length++] = (struct sock_filter){code, skip_if_true, skip_if_false, value};
}

static inline void load(unsigned offset) { emit(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0); }
static inline void skip_unless(unsigned value, int count) { emit(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count); }
static inline void answer(unsigned action) { emit(BPF_RET | BPF_K, action, 0, 0); }

/* The first rule that matches decides. Between rules the accumulator holds the call's number. */
static inline void rule(int call, unsigned action) {
    skip_unless(call, 1);
    answer(action);
}

/* A rule that matches only if (argument & mask) == value, or with `equal` false only if they differ. */
static inline void rule_if(int call, unsigned argument, unsigned mask, unsigned value, bool equal, unsigned action) {
    skip_unless(call, 5);
    load(argument);
    emit(BPF_ALU | BPF_AND | BPF_K, mask, 0, 0);
    emit(BPF_JMP | BPF_JEQ | BPF_K, value, !equal, equal);
    answer(action);
    load(offsetof(struct seccomp_data, nr));
}

/* Allows the call if its argument number n has this value. */
static inline void allow_value(int call, int n, unsigned value) {
    rule_if(call, ARGUMENT(n), ALL_BITS, value, true, ALLOW);
}

/* Answers `otherwise` unless the argument has this value. If it has, later rules decide. */
static inline void require_value(int call, unsigned argument, unsigned value, unsigned otherwise) {
    rule_if(call, argument, ALL_BITS, value, false, otherwise);
}
