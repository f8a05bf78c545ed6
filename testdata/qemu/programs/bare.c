// SPDX-License-Identifier: MIT
// Each shape of frame once, with no C library, so that its recordings can be kept as fixtures.
#include <stdarg.h>

#define APART __attribute__((noinline, used))
#define KEEP(value) __asm__ volatile("" : "+r"(value) : : "memory")
#define TEXT(number) #number
#define NUMBER(name) TEXT(name)

#define SIGUSR1 10
#define SIGALRM 14
#define SA_SIGINFO 4
#define SA_RESTORER 0x04000000

#if defined __aarch64__ || defined __riscv
#define SYS_EXIT_GROUP 94
#define SYS_KILL 129
#define SYS_RT_SIGACTION 134
#define SYS_GETPID 172
#else
#define SYS_EXIT_GROUP 248
#define SYS_KILL 37
#define SYS_RT_SIGACTION 174
#define SYS_GETPID 20
#endif

#ifdef __riscv
__asm__(".text\n"
	".global _start\n.type _start, %function\n"
	"_start:\n.option push\n.option norelax\n lla gp, __global_pointer$\n.option pop\n"
	" li s0, 0\n call main\n li a7, " NUMBER(
		SYS_EXIT_GROUP) "\n ecall\n ebreak\n"
				".size _start, .-_start\n"
				".type system_call, %function\n"
				"system_call: mv a7, a3\n li a3, 8\n ecall\n ret\n.size system_call, .-system_call\n");
#elif defined __aarch64__
__asm__(".text\n"
	".global _start\n.type _start, %function\n"
	"_start: mov x29, #0\n mov x30, #0\n bl main\n"
	" mov x8, #" NUMBER(
		SYS_EXIT_GROUP) "\n svc #0\n brk #0\n.size _start, .-_start\n"
				".type system_call, %function\n"
				"system_call: mov x8, x3\n mov x3, #8\n svc #0\n ret\n.size system_call, .-system_call\n"
				" nop\n.type restorer, %function\n"
				"restorer: mov x8, #139\n svc #0\n.size restorer, .-restorer\n");
#else
/* Always ARM code, so Thumb builds interwork. */
__asm__(".text\n.arm\n.align 2\n"
	".global _start\n.type _start, %function\n"
	"_start: mov fp, #0\n mov r7, #0\n mov lr, #0\n bl main\n"
	" mov r7, #" NUMBER(
		SYS_EXIT_GROUP) "\n svc #0\n udf #0\n.size _start, .-_start\n"
				".type system_call, %function\n"
				"system_call: push {r7}\n mov r7, r3\n mov r3, #8\n svc #0\n pop {r7}\n bx lr\n"
				".size system_call, .-system_call\n"
				" nop\n.type restorer, %function\n"
				"restorer: mov r7, #173\n svc #0\n.size restorer, .-restorer\n"
#ifdef __thumb__
				".thumb\n"
#endif
);
/* Unwind tables name these routines, which only an exception would run. */
char __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1;
#endif

long system_call(long first, long second, long third, long number);
void restorer(void);

struct action {
	void (*handler)(int);
	unsigned long flags;
	void (*restorer)(void);
	unsigned long mask[2];
};

static volatile int one = 1;
static volatile int sink;

APART int leaf(int x)
{
	KEEP(x);
	return 3 * x + 1;
}

APART int plain(int x)
{
	return leaf(x) ^ leaf(x + 1);
}

APART int tail(int x)
{
	return plain(x ^ 5);
}

APART int early(int x)
{
	if (x <= 0)
		return 0;
	x = early(x - 1);
	KEEP(x);
	return x + 2;
}

APART int variable(int count)
{
	volatile char bytes[count];

	bytes[0] = 1;
	return leaf(bytes[0]) + bytes[0];
}

APART int large(int index)
{
	volatile int words[300];

	words[index] = index;
	return leaf(words[index]) + words[index];
}

APART int variadic(int count, ...)
{
	va_list arguments;
	int total = 0;

	va_start(arguments, count);
	while (count--)
		total += leaf(va_arg(arguments, int));
	va_end(arguments);
	return total;
}

#ifdef __ARM_FP
APART double floating(double x, double y)
{
	return (x * leaf(1) + y) * x;
}
#endif

APART int choose(int kind)
{
	switch (kind) {
	case 0:
		return leaf(7) + 1;
	case 1:
		return tail(kind);
	case 2:
		return early(1) * 5;
	case 3:
		sink = 4;
		return 9;
	case 4:
		return leaf(sink) - sink;
	default:
		return -1;
	}
}

APART void handler(int signal)
{
	sink = leaf(signal);
}

APART void signals(void)
{
#ifdef __riscv /* its kernel takes no restorer */
	static const struct action own = { handler, SA_SIGINFO, 0, { 0 } };
#else
	static const struct action own = { handler, SA_SIGINFO | SA_RESTORER, restorer, { 0 } };
#endif
	static const struct action kernels = { handler, 0, 0, { 0 } };
	long pid = system_call(0, 0, 0, SYS_GETPID);

	system_call(SIGUSR1, (long)&own, 0, SYS_RT_SIGACTION);
	system_call(SIGALRM, (long)&kernels, 0, SYS_RT_SIGACTION);
	system_call(pid, SIGUSR1, 0, SYS_KILL);
	sink = 0;
}

APART int main(void)
{
	static int (*volatile pointer)(int) = tail;

	signals();
	sink = pointer(one) + early(2 * one) + variable(9 * one) + large(one) + variadic(2, 3, 4);
#ifdef __ARM_FP
	sink = (int)floating(one, 2 * one);
#endif
	for (int kind = 0; kind < 5 * one; kind++)
		sink = choose(kind);
	return 0;
}
