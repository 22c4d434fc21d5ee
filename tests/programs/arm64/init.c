/* The emulated machine's first process: runs pmcstat-rs with its own arguments, 
 * prints /log in hex, and powers off. */
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	FILE *log;
	int byte;

	mkdir("/proc", 0755);
	mkdir("/sys", 0755);
	mount("proc", "/proc", "proc", 0, NULL);
	mount("sysfs", "/sys", "sysfs", 0, NULL);
	if (fork() == 0)
		execv("/pmcstat-rs", argv);
	wait(NULL);

	printf("LOG ");
	for (log = fopen("/log", "r"); log != NULL && (byte = getc(log)) != EOF;)
		printf("%02x", byte);
	printf("\n");
	fflush(stdout);
	tcdrain(STDOUT_FILENO);
	return reboot(RB_POWER_OFF);
}
