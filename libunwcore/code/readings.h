/* SPDX-License-Identifier: MIT */
/* The ways to read a frame from the instructions, and the rival rules that they give. */
#pragma once

#include "code/search.h"

#define UWC_MAX_READINGS 5

/* Distinct rules, best first. */
struct uwc_readings {
	bool exhaustive; /* the searches go on after their first sure reading */
	size_t count;
	struct uwc_reading items[UWC_MAX_READINGS];
};

static inline bool uwc_same_location(struct uwc_location left, struct uwc_location right)
{
	return left.where == right.where && left.base == right.base && left.offset == right.offset;
}

void uwc_readings_add(struct uwc_readings *readings, const struct uwc_rule *rule,
		      enum uwc_trust trust, uint64_t function);

static inline bool uwc_readings_sure(const struct uwc_readings *readings)
{
	return readings->count > 0 && readings->items[0].trust == UWC_TRUST_SURE;
}

/* Each of these takes a place of known mode. */

/* Follows the paths from the place to a return, for at most `budget` instructions. */
void uwc_read_forward(struct uwc_code *code, const struct uwc_place *place, uint32_t budget,
		      struct uwc_readings *readings);
/* The same, going on after jumps whose targets are unknown. */
void uwc_read_past_jumps(struct uwc_code *code, const struct uwc_place *place,
			 struct uwc_readings *readings);
/* The rule of a return or tail call within `budget` instructions, with no branch in between. */
bool uwc_read_epilogue(struct uwc_code *code, const struct uwc_place *place, uint32_t budget,
		       struct uwc_rule *rule);
/* Follows the paths to the place from a symbol or prologue; gives only a sure reading. */
void uwc_read_from_likely_start(struct uwc_code *code, const struct uwc_place *place,
				struct uwc_readings *readings);
/* The same from whatever may start a function, or a part of one, just before the place. */
void uwc_read_from_near_start(struct uwc_code *code, const struct uwc_place *place,
			      struct uwc_readings *readings);
/* The same from whatever may start the function, even far away. */
void uwc_read_from_any_start(struct uwc_code *code, const struct uwc_place *place,
			     struct uwc_readings *readings);
/* Whether the place is in the code that starts a process or a thread. */
bool uwc_is_root(struct uwc_code *code, const struct uwc_place *place);
/* Whether a return address that follows no call is one that a runtime puts under a new stack. */
bool uwc_is_planted(struct uwc_code *code, const struct uwc_place *place);

/* Sets a rule's CFA to the word at base + at, plus `offset`. Call it before adding slots. */
void uwc_rule_load_cfa(struct uwc_rule *rule, uint8_t base, int32_t at, int32_t offset);

/* A place where a function may start, because nothing falls through to it. */
struct uwc_head {
	uint64_t pointer;
	bool likely; /* a frame is built within its first instructions */
};

struct uwc_heads {
	size_t count;
	struct uwc_head items[]; /* ascending */
};

#define UWC_HEADS_SPAN 1024

/* The heads among the UWC_HEADS_SPAN aligned bytes that hold a place. NULL if out of memory. */
const struct uwc_heads *uwc_code_heads(struct uwc_code *code, const struct uwc_place *place);
