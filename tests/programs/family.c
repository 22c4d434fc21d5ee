/* A parent with a named thread and two children, each of which spins in its own function. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include "spin.h"

/* They run on different CPUs, whose speeds may differ, so they spin by the clock. */
#define SPIN_A_WHILE \
	for (struct timespec used = {0}; used.tv_nsec < 2e8; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used)) \
		SPIN(50)

FUNCTION void parent_spin(void) { SPIN_A_WHILE; }
FUNCTION void child_spin(void) { SPIN_A_WHILE; }

FUNCTION void *thread_spin(void *unused)
{
	pthread_setname_np(pthread_self(), "helper");
	SPIN_A_WHILE;
	return unused;
}

int main(void)
{
	pthread_t thread;

	for (int child = 0; child < 2; child++)
		if (fork() == 0) {
			child_spin();
			_exit(0);
		}
	pthread_create(&thread, NULL, thread_spin, NULL);
	parent_spin();
	pthread_join(thread, NULL);
	while (wait(NULL) > 0)
		;
	return 0;
}
