/* SPDX-License-Identifier: MIT */
/* Putting a sample's chain together, around the walk of its dump. */
#pragma once

#include "walk/run.h"

/*
 * Checks a caller's arguments, and returns 0 or an enum unwcore_error. `copy` is for a sample of
 * another size than ours, and must last as long as the walk.
 */
int uwc_walk_init(struct uwc_walk *walk, unwcore_worker *worker, const unwcore_space *space,
		  const struct unwcore_sample *sample, struct unwcore_sample *copy);
/* Takes the sample's registers and dump. False if it lacks the pc, sp or the dump. */
bool uwc_walk_load(struct uwc_walk *walk, struct uwc_regs *regs);

/* Set `walk` and `chain`; the rest is filled in. It must not move once begun. */
struct uwc_unwinding {
	struct uwc_walk walk;
	struct uwc_chain chain;
	struct unwcore_result result;
	size_t kernel_frames;
	struct uwc_run run;
};

/* Returns true if `run` has yet to be started and finished. */
bool uwc_unwinding_begin(struct uwc_unwinding *unwinding);
/* Completes `result`. Returns 0 or an enum unwcore_error. */
int uwc_unwinding_end(struct uwc_unwinding *unwinding);
/* All of it, for a sample on its own. */
int uwc_unwinding_do(struct uwc_unwinding *unwinding);
