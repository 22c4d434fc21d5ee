/* Four threads that spin until the process is ended. */
#include <pthread.h>
#include "spin.h"

FUNCTION void *forever(void *unused)
{
	for (;;)
		SPIN(1);
}

int main(void)
{
	pthread_t thread;

	for (int started = 1; started < 4; started++)
		pthread_create(&thread, NULL, forever, NULL);
	forever(NULL);
}
