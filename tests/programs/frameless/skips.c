/* A leaf without a frame, under a direct call, a call through a pointer and a signal handler. */
#include <signal.h>

__attribute__((noinline)) void leaf(void)
{
	for (long left = 3e8; left > 0; left--)
		__asm__ volatile("");
}

__attribute__((noinline)) void direct(void) { leaf(); }
__attribute__((noinline)) void indirect(void) { leaf(); }
__attribute__((noinline)) void inner(void) { leaf(); }
void handler(int signal) { inner(); }
void (*volatile pointer)(void) = indirect;

int main(void)
{
	direct();
	pointer();
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	return 0;
}
