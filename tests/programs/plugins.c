/* plugins LIBRARY UNITS...: loads, runs and unloads each library, and prints where it lay. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	for (int word = 1; word < argc; word += 2) {
		void *library = dlopen(argv[word], RTLD_NOW);
		void (*run)(long) = dlsym(library, "run");

		printf("%p\n", run);
		run(atol(argv[word + 1]));
		dlclose(library);
	}
	return 0;
}
