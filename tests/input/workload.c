/* SPDX-License-Identifier: MIT */
/*
 * A program to record. Built with -DPLUGIN it is a library that spins. Otherwise it spins in
 * itself, in a thread, in a child, in a child that execs, and in each library that is named.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void *spin(void *unused);

__attribute__((noinline)) void *spin(void *unused)
{
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 100;)
		for (volatile int i = 0; i < 100000; i++)
			continue;
	return unused;
}

#ifndef PLUGIN
int main(int argc, char **argv)
{
	pthread_t thread;

	spin(NULL);
	if (argc == 2 && strcmp(argv[1], "child") == 0)
		return EXIT_SUCCESS;
	if (pthread_create(&thread, NULL, spin, NULL) != 0 || pthread_join(thread, NULL) != 0)
		return EXIT_FAILURE;
	if (fork() == 0) {
		spin(NULL);
		execl(argv[0], argv[0], "child", (char *)NULL);
		_exit(EXIT_FAILURE);
	}
	wait(NULL);
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void *(*function)(void *) = NULL;

		*(void **)&function = library ? dlsym(library, "spin") : NULL;
		if (!function)
			return EXIT_FAILURE;
		function(NULL);
		dlclose(library);
	}
	return EXIT_SUCCESS;
}
#endif
