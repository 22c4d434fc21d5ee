/* storm forks|faults SECONDS: starts short programs, or touches new pages, for so long. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void run_program(void) {
    if (fork() == 0) {
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    wait(NULL);
}

static void touch_pages(void) {
    size_t size = 1 << 20;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    munmap(memset(pages, 1, size), size);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    void (*work)(void) = strcmp(argv[1], "forks") == 0 ? run_program : touch_pages;
    for (double end = now() + atof(argv[2]); now() < end;)
        work();
    return 0;
}
