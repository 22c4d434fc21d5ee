/*
 * crowd THREADS ROUNDS: each thread changes its label through pmc-labels every few microseconds.
 * With 0 threads it publishes a label and ends by SIGTERM.
 */
#include <pmc_labels.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include "../spin.h"

#define WORK { for (volatile int left = 3000; left > 0; left--) continue; }
FUNCTION void work_a(void) WORK
FUNCTION void work_b(void) WORK

static void *alternate(void *rounds)
{
	for (int left = atoi(rounds); left > 0; left--) {
		pmc_labels_set(&(struct pmc_label){"ring", "a"}, 1);
		work_a();
		pmc_labels_set(&(struct pmc_label){"ring", "b"}, 1);
		work_b();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int count = atoi(argv[1]);
	pthread_t threads[count + 1];

	if (count == 0) {
		alternate("1");
		raise(SIGTERM);
	}
	for (int index = 0; index < count; index++)
		pthread_create(&threads[index], NULL, alternate, argv[2]);
	for (int index = 0; index < count; index++)
		pthread_join(threads[index], NULL);
	return 0;
}
