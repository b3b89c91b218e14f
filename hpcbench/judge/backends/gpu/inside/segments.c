/* Gives torch's allocator device memory that the judge can map, so that a returned tensor is read where it lies.
 *
 * Loaded before torch, it takes the place of the runtime's malloc and free. segments.py is the other end.
 * CUDA's driver API and HIP have the same calls and structures, so it needs neither's headers. */

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#define GRANULE (1 << 21) /* torch asks only for multiples of it */
#define OUT_OF_MEMORY 2

struct segment {
    uint64_t number, handle;
    char *address;
    size_t size;
    struct segment *next;
};

/* Filled in by segments.py, in this order. Until the driver's calls are, everything goes to the runtime. */
struct {
    int (*runtime_malloc)(void **, size_t);
    int (*runtime_free)(void *);
    int (*create)(uint64_t *, size_t, const void *, uint64_t);
    int (*release)(uint64_t);
    int (*reserve)(char **, size_t, size_t, void *, uint64_t);
    int (*unreserve)(char *, size_t);
    int (*map)(char *, size_t, size_t, uint64_t, uint64_t);
    int (*unmap)(char *, size_t);
    int (*set_access)(char *, size_t, const void *, size_t);
    int (*synchronize)(void);
} hpcbench_calls;

static const int32_t PROPERTIES[8] = {1, 1, 1, 0}; /* pinned, with a descriptor, on device 0 */
static const int32_t ACCESS[3] = {1, 0, 3};        /* device 0 may read and write */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct segment *segments;
static uint64_t segments_made;

static void discard(struct segment *segment) {
    if (segment->address) {
        hpcbench_calls.unmap(segment->address, segment->size);
        hpcbench_calls.unreserve(segment->address, segment->size);
    }
    if (segment->handle) hpcbench_calls.release(segment->handle);
    free(segment);
}

static int allocate(void **address, size_t size) {
    if (!hpcbench_calls.create || !size || size % GRANULE) return hpcbench_calls.runtime_malloc(address, size);
    struct segment *segment = calloc(1, sizeof *segment);
    if (!segment) return OUT_OF_MEMORY;
    segment->size = size;
    if (hpcbench_calls.create(&segment->handle, size, PROPERTIES, 0) ||
        hpcbench_calls.reserve(&segment->address, size, GRANULE, NULL, 0) ||
        hpcbench_calls.map(segment->address, size, 0, segment->handle, 0) ||
        hpcbench_calls.set_access(segment->address, size, ACCESS, 1)) {
        discard(segment);
        return hpcbench_calls.runtime_malloc(address, size); /* it fails as torch expects it to */
    }
    pthread_mutex_lock(&lock);
    segment->number = ++segments_made;
    segment->next = segments;
    segments = segment;
    pthread_mutex_unlock(&lock);
    *address = segment->address;
    return 0;
}

static int deallocate(void *address) {
    pthread_mutex_lock(&lock);
    struct segment **link = &segments;
    while (*link && (*link)->address != address) link = &(*link)->next;
    struct segment *segment = *link;
    if (segment) *link = segment->next;
    pthread_mutex_unlock(&lock);
    if (!segment) return hpcbench_calls.runtime_free(address);
    hpcbench_calls.synchronize();
    discard(segment);
    return 0;
}

/* Copies the number, handle, address and size of the segment that holds an address. Returns 0 if none does. */
int hpcbench_find(const char *address, uint64_t found[4]) {
    pthread_mutex_lock(&lock);
    struct segment *segment = segments;
    while (segment && !(segment->address <= address && address < segment->address + segment->size))
        segment = segment->next;
    if (segment) {
        found[0] = segment->number;
        found[1] = segment->handle;
        found[2] = (uint64_t)segment->address;
        found[3] = segment->size;
    }
    pthread_mutex_unlock(&lock);
    return segment != NULL;
}

int cudaMalloc(void **address, size_t size) { return allocate(address, size); }
int hipMalloc(void **address, size_t size) { return allocate(address, size); }
int cudaFree(void *address) { return deallocate(address); }
int hipFree(void *address) { return deallocate(address); }
