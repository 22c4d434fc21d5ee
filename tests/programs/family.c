/* A parent with a named thread and two children, each of which spins in its own function. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"

FUNCTION void parent_spin(void) { SPIN(2000); }
FUNCTION void child_spin(void) { SPIN(2000); }

FUNCTION void *thread_spin(void *unused)
{
	pthread_setname_np(pthread_self(), "helper");
	SPIN(2000);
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
