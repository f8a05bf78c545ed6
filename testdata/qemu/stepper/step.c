// SPDX-License-Identifier: MIT
// A library that step.py preloads into qemu-user. qemu logs the registers before each instruction;
// here its log file is a function, so the guest's memory can be read at that very moment. That is
// a few hundred times as fast as qemu's gdb stub. It uses no unwind table and no code of
// libunwcore.
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "record.h"
#include "testdata/stepper/util.h"

#define LOG_NAME "/dev/null/steps"
#define VISIT_SLOTS (1 << 20)

/* qemu holds the log's lock while it writes, so threads take turns with all of this. */
static struct {
	uint64_t base, steps, period, visits, interrupt;
	bool skipping;
	uint64_t seed;
	struct recording recording;
} run;

static const char *setting(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		die("%s is not set", name);
	return value;
}

static uint64_t number(const char *name)
{
	return strtoull(setting(name), NULL, 0);
}

static void begin(const struct guest *guest)
{
	struct record_options options = { .prefix = setting("STEP_PREFIX"),
					  .sysroot = setting("STEP_SYSROOT"),
					  .compat = number("STEP_COMPAT"),
					  .vg = number("STEP_VG"),
					  .dump_size = number("STEP_DUMP_SIZE") };

	run.base = number("STEP_BASE");
	run.steps = number("STEP_STEPS");
	run.period = number("STEP_PERIOD");
	run.visits = number("STEP_VISITS");
	run.interrupt = number("STEP_INTERRUPT");
	run.skipping = number("STEP_SKIP_LOADER");
	record_open(&run.recording, &options, guest, setting("STEP_PROGRAM"));
}

/* Addresses that share a slot share a count, which only thins the samples a little. */
static bool may_visit(uint64_t addr)
{
	static uint8_t visits[VISIT_SLOTS];
	uint8_t *count = &visits[(addr / 2 + addr / VISIT_SLOTS * 4099) % VISIT_SLOTS];

	if (run.visits && *count == run.visits)
		return false;
	++*count;
	return true;
}

/* qemu turns the host's signal into the guest's, before it runs the instruction just logged. */
static void interrupt(struct follower *follower)
{
	sigset_t blocked;

	if (!follow_has_handler(SIGALRM) || follow_interrupted(follower) ||
	    pthread_sigmask(SIG_BLOCK, NULL, &blocked) || sigismember(&blocked, SIGALRM))
		return;
	follower->preempted = true;
	raise(SIGALRM);
}

/* The loader ends its start with the one far jump that is made outside any call. */
static bool leaves_loader(const struct follower *follower, uint64_t previous_pc, size_t depth)
{
	return previous_pc && !depth && !follower->depth &&
	       llabs((long long)(follower->guest.pc - previous_pc)) > 4096;
}

static void step(struct follower *follower, const struct guest *guest)
{
	uint64_t previous_pc = follower->guest.pc;
	size_t depth = follower->depth;

	follow(follower, guest);
	if (run.skipping && !leaves_loader(follower, previous_pc, depth))
		return;
	run.skipping = false;
	if (follower->ending || run.steps-- == 0) {
		record_close(&run.recording);
		_exit(follower->ending ? (int)guest->regs[guest->cpu->first_argument]
				       : EXIT_SUCCESS);
	}
	if (follow_is_leaving(follower))
		return;
	/* Inside a handler it is the interrupted instruction that is new. */
	if (random_below(&run.seed, run.period) == 0 &&
	    may_visit(guest->pc + follow_interrupted(follower)))
		record_sample(&run.recording, follower);
	if (run.interrupt && random_below(&run.seed, run.interrupt) == 0)
		interrupt(follower);
}

static ssize_t write_log(void *cookie, const char *bytes, size_t size)
{
	static _Thread_local struct follower *follower;
	static char text[BUFSIZ];
	struct guest guest = { 0 };

	(void)cookie;
	*(char *)mempcpy(text, bytes, size < sizeof(text) ? size : sizeof(text) - 1) = 0;
	if (!guest_parse(&guest, text))
		return (ssize_t)size;
	if (!run.recording.perf)
		begin(&guest);
	if (!follower) {
		follower = allocate(sizeof(*follower));
		follower->tid = record_thread(&run.recording);
	}
	guest.base = run.base;
	step(follower, &guest);
	return (ssize_t)size;
}

FILE *fopen64(const char *path, const char *mode)
{
	FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen64");

	if (strcmp(path, LOG_NAME) == 0)
		return fopencookie(NULL, mode, (cookie_io_functions_t){ .write = write_log });
	return real(path, mode);
}
