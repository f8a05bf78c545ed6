// SPDX-License-Identifier: MIT
// Follows a guest's thread from instruction to instruction, and keeps its shadow call stack.
#pragma once

#include "guest.h"

#define DEPTH_MAX 1024

enum link_kind {
	LINK_CALL,	  /* also from a handler to the signal trampoline */
	LINK_INTERRUPTED, /* from there to the interrupted instruction */
	LINK_MILLICODE	  /* which may return with another sp */
};

struct link {
	uint64_t addr;
	uint64_t sp;
	enum link_kind kind;
};

struct follower {
	struct guest guest;
	uint64_t next;	/* the address after the instruction */
	bool preempted; /* a signal was sent, so the instruction will not run yet */
	bool calls_millicode;
	bool ending; /* the instruction ends the process */
	uint32_t tid;
	uint64_t stack_top;
	size_t depth;
	struct link links[DEPTH_MAX];
};

void follow(struct follower *follower, const struct guest *now);
bool follow_has_handler(int signal);
/* The instruction that the newest signal interrupted, or 0 outside handlers. */
uint64_t follow_interrupted(const struct follower *follower);
/* True between the change of sp and the jump in longjmp and its kin, where no chain is true. */
bool follow_is_leaving(const struct follower *follower);
