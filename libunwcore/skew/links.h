/* SPDX-License-Identifier: MIT */
/* Links: how well the call before a return address fits the function that it is to have called. */
#pragma once

#include "skew/score.h"
#include "walk/walk.h"

/* weights.def describes each. */
enum uwc_link {
	UWC_LINK_NONE,
	UWC_LINK_ELSEWHERE,
	UWC_LINK_UNCHECKED,
	UWC_LINK_UNSEEN,
	UWC_LINK_OPEN,
	UWC_LINK_POINTER,
	UWC_LINK_TAIL,
	UWC_LINK_DIRECT
};

/* A frame's address, with the start of the function or PLT stub that holds it. */
struct uwc_callee {
	struct uwc_spot spot;
	struct uwc_place entry; /* its vaddr is 0 if it is not known */
};

/* False if the address is in no mapping. */
bool uwc_callee_find(struct uwc_walk *walk, uint64_t addr, bool is_return,
		     struct uwc_callee *callee);
/* Whether an address is in the function that holds another. */
bool uwc_is_in_function(struct uwc_walk *walk, uint64_t addr, bool is_return,
			const struct uwc_spot *other);
/* Reads only the call, and so never gives OPEN or TAIL. */
enum uwc_link uwc_link_read(struct uwc_walk *walk, uint64_t word, const struct uwc_callee *callee);
/* Settles an UNCHECKED link by following the jumps of the function that the call names. */
enum uwc_link uwc_link_check(struct uwc_walk *walk, const struct uwc_spot *caller,
			     const struct uwc_callee *callee);
uwc_score uwc_link_score(enum uwc_link link);

/* Whether chance is all but ruled out. */
static inline bool uwc_link_is_proof(enum uwc_link link)
{
	return link == UWC_LINK_DIRECT || link == UWC_LINK_TAIL;
}

static inline bool uwc_same_function(const struct uwc_spot *one, const struct uwc_spot *other)
{
	return one->function && one->function == other->function &&
	       one->place.module == other->place.module;
}

/* The run-time address of a vaddr in the module of a spot. */
static inline uint64_t uwc_spot_addr(const struct uwc_spot *spot, uint64_t vaddr)
{
	return spot->addr - spot->place.vaddr + vaddr;
}
