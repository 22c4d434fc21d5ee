/* Threads whose waits are known. It prints how long each measured them to be, in nanoseconds. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef __FreeBSD__
#include <pthread_np.h>
#define gettid pthread_getthreadid_np
#endif

#define APART __attribute__((noinline))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static int there[2], back[2];
static volatile long sink;
static long rounds = 30;

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* It grows while the calling thread has no CPU. */
static long time_away(void) { return now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID); }

APART void hold_lock(void) {
    pthread_mutex_lock(&lock);
    sink = write(there[1], "", 1);
    usleep(20000);
    pthread_mutex_unlock(&lock);
    sink++;
}

APART void want_lock(void) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    sink++;
}

APART void produce(void) { sink = write(there[1], "", 1); }
APART void consume(void) { sink = read(there[0], &(char){0}, 1); }
APART void answer(void) { sink = write(back[1], "", 1); }
APART void await_answer(void) { sink = read(back[0], &(char){0}, 1); }

APART void store(int file) {
    static char block[1 << 21];
    sink = write(file, block, sizeof block) + fsync(file);
}

APART void compute(void) {
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + rounds * 7000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 20000; i++) sink++;
}

APART void await_work(void) {
    pthread_mutex_lock(&queue);
    while (pthread_cond_wait(&has_work, &queue) == 0) {}
}

#define MEASURED(call) \
    do { \
        long before = time_away(); \
        call; \
        away += time_away() - before; \
    } while (0)

struct part {
    pthread_t thread;
    char *role;
    long away, life;
    int id;
};

static void *play(void *own) {
    struct part *part = own;
    char *role = part->role;
    long born = now(CLOCK_MONOTONIC), away = 0;
    pthread_setname_np(pthread_self(), role);
#define AS(name) if (!strcmp(role, name))
    AS("pool") await_work();
    AS("herald") close(open("started", O_WRONLY));
    AS("cruncher") MEASURED(compute());
    int file = strcmp(role, "storer") ? -1 : open("stored", O_WRONLY | O_CREAT, 0600);
    AS("storer") for (int i = 0; i < 10 * rounds; i++) MEASURED(store(file));
    AS("holder") for (int i = 0; i < rounds; i++) hold_lock(), await_answer();
    AS("producer") for (int i = 0; i < rounds; i++) usleep(20000), produce();
    AS("consumer") for (int i = 0; i < rounds; i++) MEASURED(consume());
    AS("contender") for (int i = 0; i < rounds; i++) {
        consume();
        MEASURED(want_lock());
        answer();
    }
    AS("ping") MEASURED(for (int i = 0; i < rounds; i++) (produce(), await_answer()));
    AS("pong") MEASURED(for (int i = 0; i < rounds; i++) (consume(), answer()));
    part->id = gettid(), part->away = away, part->life = now(CLOCK_MONOTONIC) - born;
    return NULL;
}

/* waits [ROUNDS] ROLE...: starts a thread in each role. It prints its role, wait, life and id. */
int main(int count, char **arguments) {
    struct part parts[count];
    int first = 1;
    if (atol(arguments[1]) > 0) rounds = atol(arguments[first++]);
    if (pipe(there) || pipe(back)) return 1;
    for (int i = first; i < count; i++) {
        parts[i].role = arguments[i];
        pthread_create(&parts[i].thread, NULL, play, &parts[i]);
    }
    for (struct part *part = parts + first; part < parts + count; part++)
        if (strcmp(part->role, "pool") && !pthread_join(part->thread, NULL))
            printf("%s %ld %ld %d\n", part->role, part->away, part->life, part->id);
}
