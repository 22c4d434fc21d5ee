/*
 * main ROUNDS [LIBRARY...]: two threads change their label about every 50 microseconds, and work in
 * another function under each. With -DLOADS each library is loaded, used and unloaded in turn.
 * With -DRING the labels go through pmc-labels. Unless -DHASTY, it first gives the recorder time to
 * find the variables, which takes an unoptimised one on a busy machine a while.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include "../spin.h"

#if defined(RING)
#include <pmc_labels.h>
static void start_publishing(void) {}
static void publish(int side)
{
	pmc_labels_set(&(struct pmc_label){"ring", side ? "b" : "a"}, 1);
}
#elif defined(LOADS)
static void (*start_publishing)(void), (*publish)(int);
#else
void start_publishing(void), publish(int);
#endif

/* Some of the samples land in the kernel. */
#define WORK { SPIN(1); for (int calls = 0; calls < 40; calls++) getppid(); }
FUNCTION void work_a(void) WORK
FUNCTION void work_b(void) WORK

static void *alternate(void *rounds)
{
	for (int left = atoi(rounds); left > 0; left--) {
		publish(0);
		work_a();
		publish(1);
		work_b();
	}
	return NULL;
}

static void run(char *rounds)
{
	pthread_t other;

	start_publishing();
#ifndef HASTY
	usleep(500000);
#endif
	pthread_create(&other, NULL, alternate, rounds);
	alternate(rounds);
	pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
#ifdef LOADS
	for (int index = 2; index < argc; index++) {
		void *library = dlopen(argv[index], RTLD_NOW);
		start_publishing = dlsym(library, "start_publishing");
		publish = dlsym(library, "publish");
		run(argv[1]);
		dlclose(library);
	}
#else
	run(argv[1]);
#endif
	return 0;
}
