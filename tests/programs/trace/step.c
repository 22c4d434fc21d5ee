/*
 * step PROGRAM ARGUMENT...: single-steps a program. For each instruction it prints the address, a
 * letter for its kind (! for a taken conditional), and for a call the return address.
 * It leaves `pid`, `maps` and `vdso`.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

/* Conditional, call, indirect Call, indirect Jump, return, system call, or none of these. */
static char kind_of(const unsigned char *code, int *length_if_conditional)
{
	const unsigned char *start = code;

	while (memchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3", *code, 10) || (*code & 0xf0) == 0x40)
		code++;
	*length_if_conditional = code - start + (*code == 0x0f ? 6 : 2);
	if ((*code & 0xf0) == 0x70 || (*code & 0xfc) == 0xe0 || (*code == 0x0f && (code[1] & 0xf0) == 0x80))
		return '?';
	if (*code == 0xff && ((code[1] >> 3 & 7) == 2 || (code[1] >> 3 & 7) == 4))
		return code[1] & 0x10 ? 'C' : 'J';
	if (*code == 0x0f && code[1] == 0x05)
		return 's';
	return *code == 0xe8 ? 'c' : (*code & 0xfe) == 0xc2 ? 'r' : '-';
}

int main(int argc, char **argv)
{
	struct user_regs_struct now, next;
	char command[200];
	int status, pid = fork();

	if (pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(argv[1], argv + 1);
	}
	waitpid(pid, &status, 0);
	ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACEEXIT);
	ptrace(PTRACE_GETREGS, pid, 0, &now);
	for (; status >> 16 != PTRACE_EVENT_EXIT; now = next) {
		long code[2] = {ptrace(PTRACE_PEEKTEXT, pid, now.rip, 0), ptrace(PTRACE_PEEKTEXT, pid, now.rip + 8, 0)};
		int length;
		char kind = kind_of((unsigned char *)code, &length);

		ptrace(PTRACE_SINGLESTEP, pid, 0, 0);
		waitpid(pid, &status, 0);
		ptrace(PTRACE_GETREGS, pid, 0, &next);
		/* A repeated string instruction stops at each round, and is one instruction in a trace. */
		if (next.rip != now.rip)
			printf("%#llx %c %#lx\n", now.rip, kind == '?' && next.rip != now.rip + length ? '!' : kind,
			       kind == 'c' || kind == 'C' ? ptrace(PTRACE_PEEKDATA, pid, next.rsp, 0) : 0);
	}
	snprintf(command, sizeof command, "echo %d > pid; cat /proc/%d/maps > maps", pid, pid);
	fwrite((void *)getauxval(AT_SYSINFO_EHDR), 8192, 1, fopen("vdso", "w"));
	return system(command) | ptrace(PTRACE_DETACH, pid, 0, 0);
}
