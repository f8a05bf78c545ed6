/* SPDX-License-Identifier: MIT */
/*
 * A match: how well the call before a return address fits the function that it should have called.
 */
#pragma once

#include "skew/score.h"
#include "walk/walk.h"

/* weights.def describes each. */
enum uwc_call_match {
	UWC_MATCH_NONE,
	UWC_MATCH_ELSEWHERE,
	UWC_MATCH_UNCHECKED,
	UWC_MATCH_UNKNOWN,
	UWC_MATCH_TAIL_POINTER,
	UWC_MATCH_POINTER,
	UWC_MATCH_TAIL,
	UWC_MATCH_DIRECT
};

/* A frame's address, with the start of the function or PLT stub that holds it. */
struct uwc_callee {
	struct uwc_address_info info;
	struct uwc_pc start; /* its vaddr is 0 if it is not known */
};

/* False if the address is in no mapping. */
bool uwc_callee_find(struct uwc_walk *walk, uint64_t addr, bool is_return,
		     struct uwc_callee *callee);
/* Whether an address is in the function that holds another. */
bool uwc_is_in_function(struct uwc_walk *walk, uint64_t addr, bool is_return,
			const struct uwc_address_info *other);
/* Reads only the call, so one that names another function is left as UWC_MATCH_UNCHECKED. */
enum uwc_call_match uwc_match_call(struct uwc_walk *walk, uint64_t word,
				   const struct uwc_callee *callee);
/* Settles an UNCHECKED match by following the jumps of the function that the call names. */
enum uwc_call_match uwc_match_tail_call(struct uwc_walk *walk,
					const struct uwc_address_info *caller,
					const struct uwc_callee *callee);
uwc_score uwc_match_score(enum uwc_call_match match);

/* Whether chance is all but ruled out. */
static inline bool uwc_match_is_proof(enum uwc_call_match match)
{
	return match == UWC_MATCH_DIRECT || match == UWC_MATCH_TAIL;
}

static inline bool uwc_same_function(const struct uwc_address_info *one,
				     const struct uwc_address_info *other)
{
	return one->function && one->function == other->function &&
	       one->pc.module == other->pc.module;
}

/* The run-time address of a vaddr in the same module as `info`. */
static inline uint64_t uwc_runtime_addr(const struct uwc_address_info *info, uint64_t vaddr)
{
	return info->addr - info->pc.vaddr + vaddr;
}
