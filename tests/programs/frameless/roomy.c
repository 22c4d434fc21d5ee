/* A frame of ROOM bytes, of which the first USED are written to. */
#include <pthread.h>

#ifndef USED
#define USED ROOM
#endif

__attribute__((noinline)) void *roomy(void *result)
{
	volatile char room[ROOM];
	for (long n = 0; n < 1e9; n++)
		room[n % USED] = n;
	return result;
}

int main(void)
{
#ifdef IN_THREAD
	pthread_t thread;
	pthread_create(&thread, 0, roomy, 0);
	pthread_join(thread, 0);
#else
	roomy(0);
	__asm__ volatile("");
#endif
}
