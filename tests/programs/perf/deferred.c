/* deferred PROGRAM > FILE: samples it with deferred user chains (Linux 6.19), as a piped perf.data. */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, RING = 256 * PAGE, ATTR_RECORD = 64 };
static const uint64_t DEFER_CALLCHAIN = 1ull << 38, DEFER_OUTPUT = 1ull << 39;

int main(int count, char **arguments) {
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK, .size = sizeof attr,
        .sample_period = 2000000, .disabled = 1, .enable_on_exec = 1, .sample_id_all = 1,
        .mmap = 1, .mmap2 = 1, .comm = 1, .comm_exec = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN,
    };
    int gate[2];
    char byte;
    /* Older headers have no names for these flags. */
    ((uint64_t *)&attr)[5] |= DEFER_CALLCHAIN | DEFER_OUTPUT;
    if (count < 2 || pipe(gate)) return 2;
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        if (read(gate[0], &byte, 1) == 0) execv(arguments[1], arguments + 1);
        _exit(127);
    }
    int counter = syscall(SYS_perf_event_open, &attr, child, -1, -1, 0);
    struct perf_event_mmap_page *ring = mmap(0, PAGE + RING, PROT_READ | PROT_WRITE, MAP_SHARED, counter, 0);
    if (ring == MAP_FAILED) return perror("perf_event_open"), 1;
    close(gate[1]);
    wait(0);

    struct { char magic[8]; uint64_t size; struct perf_event_header first; } start = {
        "PERFILE2", 16, {ATTR_RECORD, 0, sizeof start.first + sizeof attr},
    };
    fwrite(&start, sizeof start, 1, stdout);
    fwrite(&attr, sizeof attr, 1, stdout);
    fwrite((char *)ring + PAGE, ring->data_head, 1, stdout);
    return 0;
}
