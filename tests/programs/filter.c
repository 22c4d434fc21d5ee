/* filter NAME ROUNDS: sends so many bytes through a long BPF socket filter of that name. */
#include <sys/socket.h>
#include <sys/syscall.h>

#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH 3000

int main(int argc, char **argv)
{
	static struct bpf_insn code[LENGTH] = {{.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = 1}};
	union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = LENGTH};
	int ends[2];
	char byte = 0;

	for (int i = 1; i < LENGTH - 2; i++)
		code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 31};
	code[LENGTH - 2] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1};
	code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;
	load.insns = (long)code;
	load.license = (long)"BSD";
	strcpy(load.prog_name, argv[1]);
	int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);

	socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
	if (setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof program) != 0)
		return 1;
	for (long left = atol(argv[2]); left > 0; left--) {
		write(ends[0], &byte, 1);
		read(ends[1], &byte, 1);
	}
	return 0;
}
