/* SPDX-License-Identifier: MIT */
/* Stands in for a kernel or, with -DMODULE, for one of its modules. It is never run. */
#define IN(name) __attribute__((section(name), noinline))

volatile int state;

static inline __attribute__((always_inline)) void step(int by)
{
	state += by;
}

static inline __attribute__((always_inline)) void step_twice(int by)
{
	step(by);
	step(by + 1);
}

IN(".text") void schedule(int by)
{
	step_twice(by);
}

IN(".text") void __do_sys_getpid(void)
{
	step(2);
}

/* Of these three names, the image has to give the one that kallsyms gives. */
#ifndef MODULE
void __a(void) __attribute__((alias("__do_sys_getpid")));
void getpid_weak(void) __attribute__((weak, alias("__do_sys_getpid")));
#endif

IN(".init.text") void start_up(void)
{
	step_twice(3);
}

IN(".text.unlikely") __attribute__((aligned(64))) void complain(void)
{
	step_twice(4);
}

#ifdef MODULE
IN(".exit.text") void unload(void)
{
	step(5);
}

IN(".noinstr.text") void enter(void)
{
	step_twice(6);
}

__attribute__((section(".modinfo"), used)) static const char information[] = "name=stand_in";
#endif
