/* Spends its time in the vDSO and in the kernel. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
	struct timespec now;

	for (int round = 0; round < 1000000; round++) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		clock_gettime(CLOCK_MONOTONIC, &now);
		syscall(SYS_getppid);
	}
	return 0;
}
