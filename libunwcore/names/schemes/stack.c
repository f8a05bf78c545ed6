/* SPDX-License-Identifier: MIT */
/* Switches to a mapped stack and back. Only the pages that are touched cost memory. */
#include "names/schemes/stack.h"

/* Only libiberty's demanglers need it, and musl has no makecontext() of its own. */
#ifdef HAVE_LIBIBERTY

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <ucontext.h>

/* AddressSanitizer must know the stack on which a longjmp() happens. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define TELLS_SANITIZER
#endif
#endif
#if defined(TELLS_SANITIZER) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#define START_SWITCH __sanitizer_start_switch_fiber
#define FINISH_SWITCH __sanitizer_finish_switch_fiber
#else
#define START_SWITCH(...) ((void)0)
#define FINISH_SWITCH(...) ((void)0)
#endif

/* Of the 512 KiB that callers give each thread. */
#define MAX_NEED_ON_THREAD ((size_t)192 << 10)
#define MAX_NEED ((size_t)64 << 20)
/* For signal handlers, and for builds of libiberty with larger frames. */
#define SPARE_BYTES ((size_t)1 << 20)
#define GUARD_BYTES ((size_t)64 << 10)

struct call {
	void (*work)(void *context);
	void *context;
	volatile bool has_returned;
	/* The sanitizer's notes on the thread's own stack. */
	void *saved;
	const void *bottom;
	size_t size;
};

/* makecontext() passes only ints, so the address of the call comes in halves. */
static void enter(unsigned high, unsigned low)
{
	struct call *call = (struct call *)(uintptr_t)((uint64_t)high << 32 | low);

	FINISH_SWITCH(NULL, &call->bottom, &call->size);
	call->work(call->context);
	call->has_returned = true;
	START_SWITCH(NULL, call->bottom, call->size);
}

/* swapcontext() would do, but AddressSanitizer prints a warning about it. */
static void call_on(void *stack, size_t size, struct call *call)
{
	uint64_t address = (uintptr_t)call;
	ucontext_t here, there;

	if (getcontext(&there))
		return;
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
	there.uc_link = &here;
	makecontext(&there, (void (*)(void))enter, 2, (unsigned)(address >> 32), (unsigned)address);
	START_SWITCH(&call->saved, stack, size);
	if (!getcontext(&here) && !call->has_returned)
		setcontext(&there);
	FINISH_SWITCH(call->saved, NULL, NULL);
}

void uwc_call_with_stack(uint64_t need, void (*work)(void *context), void *context)
{
	if (need <= MAX_NEED_ON_THREAD) {
		work(context);
		return;
	}
	if (need > MAX_NEED)
		return;

	size_t size = GUARD_BYTES + 2 * (size_t)need + SPARE_BYTES;
	char *stack = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);

	if (stack == MAP_FAILED)
		return;
	if (!mprotect(stack, GUARD_BYTES, PROT_NONE))
		call_on(stack, size, &(struct call){ .work = work, .context = context });
	munmap(stack, size);
}

#endif
