/* Gives each timed round other physical pages for its code and its stack.
 *
 * Which pages a process happens to get makes the same code a few percent faster or slower for as long as it lives.
 * Left alone, that would pass for a speedup. Changed for each round, it is noise between rounds, which a grade's
 * interval covers. */
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOVES 20         /* a final grade's timed rounds */
#define CODE_BYTES 65536 /* around the kernel's entry: a bound, so that a large library costs no more to move */
#define STACK_STEP 5200  /* another page, and another offset in it */

enum placement { STAY, PREPARE, MOVE };

static struct { char *start, *copies; size_t bytes; } code;
static int moves_left = MOVES;

static int find_code(struct dl_phdr_info *library, size_t size, void *function) {
    (void)size;
    uintptr_t entry = (uintptr_t)function, page = getpagesize();
    for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
        uintptr_t start = library->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type != PT_LOAD || part->p_flags != (PF_R | PF_X) || entry < start || entry >= end) continue;
        if (entry - start > CODE_BYTES / 2) start = entry - CODE_BYTES / 2;
        if (end - start > CODE_BYTES) end = start + CODE_BYTES;
        code.start = (char *)(start / page * page);
        code.bytes = (end + page - 1) / page * page - start / page * page;
        return 1;
    }
    return 0;
}

/* Where a security policy forbids making memory executable, the code stays where it is, on both sides of a grade. */
static void copy_code(void *function) {
    if (!dl_iterate_phdr(find_code, function)) return;
    size_t all = MOVES * code.bytes;
    char *copies = mmap(NULL, all, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (copies == MAP_FAILED) return;
    for (size_t at = 0; at < all; at += code.bytes) memcpy(copies + at, code.start, code.bytes);
    __builtin___clear_cache(copies, copies + all);
    if (!mprotect(copies, all, PROT_READ | PROT_EXEC)) code.copies = copies;
}

/* Touches every page from `top` to the stack's end, so that a frame meets no new one as it moves up. */
static void fill_stack(void *top) {
    static char *filled;
    size_t page = getpagesize();
    if (!filled) filled = (char *)((uintptr_t)top / page * page + page);
    while (!msync(filled - page, page, MS_ASYNC)) { /* it fails where nothing is mapped */
        volatile char *first = filled -= page;
        *first = *first;
    }
}

/* The slow part, for the end of a warm-up. */
static void prepare_moves(void *function, void *stack_top) {
    if (!code.start) copy_code(function);
    fill_stack(stack_top);
}

/* The code keeps its addresses, so a thread that is running there does not notice. */
static void move(void) {
    if (!moves_left) return;
    moves_left--;
    if (!code.copies) return;
    char *copy = code.copies + moves_left * code.bytes;
    if (mremap(copy, code.bytes, code.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, code.start) != code.start) {
        perror("moving the kernel's code");
        _exit(1);
    }
}

/* Bytes to leave free above the next call. */
static size_t stack_gap(void) { return (moves_left + 1) * STACK_STEP; }
