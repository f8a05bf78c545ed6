/* SPDX-License-Identifier: MIT */
/* Spins on the kind of stack that each argument names, in turn. */
#include <alloca.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noinline))
#define FIBER_BYTES (256 << 10)

static volatile unsigned long sink;

KEPT_APART void leaf(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
		for (int i = 0; i < 100000; i++)
			sink += 1;
}

/* Calls `next` below a frame of `size` bytes, of which only the lowest `touched` are written. */
KEPT_APART void below(size_t size, size_t touched, void (*next)(void))
{
	volatile char *bytes = alloca(size);

	for (size_t i = 0; i < touched; i += 256)
		bytes[i] = 0;
	next();
	sink += 1;
}

KEPT_APART void large(void)
{
	below(20000, 20000, leaf);
	sink += 1;
}

static void deep_then_shallow(void)
{
	large();
	leaf();
}

/* The fiber's stack is the lowest of several in one mapping. */
static void run_fiber(void)
{
	char *stacks = mmap(NULL, 4 * FIBER_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t fiber, back;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stacks, .ss_size = FIBER_BYTES };
	fiber.uc_link = &back;
	makecontext(&fiber, large, 0);
	swapcontext(&back, &fiber);
}

/* perf, the parent, cannot empty its buffer meanwhile. */
static void spin_unattended(void)
{
	kill(getppid(), SIGSTOP);
	leaf();
	kill(getppid(), SIGCONT);
	usleep(50000);
	below(16, 16, leaf);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "large"))
			large();
		else if (!strcmp(argv[i], "huge"))
			below(100000, 100000, leaf);
		else if (!strcmp(argv[i], "untouched"))
			below(16000, 1, deep_then_shallow);
		else if (!strcmp(argv[i], "fiber"))
			run_fiber();
		else if (!strcmp(argv[i], "unattended"))
			spin_unattended();
		else
			below(16, 16, leaf);
	}
	return 0;
}
