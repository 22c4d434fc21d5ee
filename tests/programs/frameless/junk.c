/* Keeps the address of a loop of links in the frame pointer, as optimised code may. amd64 only. */
void *ring[2] = {ring, (void *)2};

__attribute__((noinline)) void astray(void)
{
	long left = 1e9;
	__asm__ volatile("push %%rbp; mov %1, %%rbp; 1: dec %0; jnz 1b; pop %%rbp" : "+c"(left) : "d"(ring));
}

int main(void)
{
	astray();
	return 0;
}
