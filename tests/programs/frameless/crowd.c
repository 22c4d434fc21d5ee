/* crowd THREADS MILLIONS: more busy threads than CPUs, each counting down from so many millions. */
#include <pthread.h>
#include <stdlib.h>

__attribute__((noinline)) void inner(long count) {
    for (volatile long left = count; left > 0; left--) {}
}

__attribute__((noinline)) void *outer(void *count) {
    inner((long)count);
    __asm__ volatile("");
    return 0;
}

int main(int argc, char **argv) {
    pthread_t threads[256];
    int count = atoi(argv[1]);
    for (int i = 0; i < count; i++)
        pthread_create(threads + i, 0, outer, (void *)(atol(argv[2]) * 1000000));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], 0);
}
