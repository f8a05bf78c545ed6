/* SPDX-License-Identifier: MIT */
/* Where a thread can be when the interrupt comes, given where it was some instructions earlier. */
#pragma once

#include "code/effects.h"
#include "skew/skid_distribution.h"

#define UWC_MAX_ENDPOINTS 48
#define UWC_MAX_MADE_CALLS 32

/* What a path has done to the stack since its start. */
struct uwc_stack_change {
	int32_t depth; /* bytes by which sp is lower */
	/*
	 * How often sp has moved by an unknown amount. If it has, `depth` counts from the last
	 * time.
	 */
	uint8_t unknown_moves;
	/* The start's rule no longer restores the registers, even with sp put back. */
	bool breaks_rule;
	bool has_popped; /* sp has been above where it started */
	uint8_t call;	 /* the innermost call that is still in progress, or 0 */
};

/* Adds an instruction. A change of one of `bases` breaks the start's rule. */
void uwc_stack_change_add(struct uwc_stack_change *change, const struct uwc_arch *arch,
			  uint64_t bases, const struct uwc_frame_effect *effect);

/* A call that a path has made. */
struct uwc_made_call {
	uint64_t return_vaddr;
	struct uwc_stack_change before; /* as the caller will find it again */
	uint32_t probability;		/* that it is made before the interrupt */
};

/*
 * An endpoint: all the instructions at which the interrupt would find the stack changed in the same
 * way. A path is lost at a branch whose target is unknown, such as a call through a pointer.
 */
struct uwc_endpoint {
	uint64_t vaddr; /* the nearest of them; if lost, the branch that could not be followed */
	struct uwc_stack_change change;
	uint32_t probability;	    /* if lost, of the first instruction beyond the branch */
	uint32_t later_probability; /* if lost, of all later ones */
	uint8_t steps;		    /* to `vaddr` */
	bool is_lost;
};

struct uwc_paths {
	size_t endpoint_count;
	size_t call_count;
	struct uwc_endpoint endpoints[UWC_MAX_ENDPOINTS];
	struct uwc_made_call calls[UWC_MAX_MADE_CALLS]; /* the first is unused */
	/* Of the paths on which the start's function has returned, from then on. */
	struct uwc_skid_distribution after_return;
	unsigned return_steps; /* the fewest */
	int32_t return_pops;   /* bytes of arguments that the return takes off the stack */
};

struct uwc_path_start {
	struct uwc_pc pc;
	const struct uwc_skid_distribution *skid;
	int32_t depth;
	uint64_t bases; /* the registers, other than sp, whose change breaks the start's rule */
	bool has_goal;	/* then only `goal` is an endpoint, unless a path is lost */
	uint64_t goal;	/* a vaddr */
	bool stops_at_first; /* only the first endpoint is wanted */
};

/*
 * Follows jumps, calls and returns within one module, and takes each branch as often as not.
 * Returns how many instructions that took.
 */
size_t uwc_paths_follow(struct uwc_code *code, const struct uwc_path_start *start,
			struct uwc_paths *paths);
/* The same, through the worker's cache. It returns the same count whether or not that has them. */
size_t uwc_paths_find(struct uwc_code *code, const struct uwc_path_start *start,
		      struct uwc_paths *paths);
