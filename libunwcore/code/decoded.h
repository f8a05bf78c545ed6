/* SPDX-License-Identifier: MIT */
/* The instructions that a worker's searches have decoded. Searches from nearby places overlap. */
#pragma once

#include "code/code.h"

/* A zeroed cache with a `capacity` is empty. Without memory it keeps nothing. */
struct uwc_decoded {
	uint32_t *slots; /* by address: offsets in `log`, or 0 */
	char *log;	 /* in the order of decoding, which later searches mostly follow again */
	size_t slot_count;
	size_t used;
	size_t size;	 /* of the log, which is small until it has been full once */
	size_t capacity; /* in bytes, for the log; the slots add a quarter at most */
};

/* These take a place of known mode in a module. */
bool uwc_decoded_find(const struct uwc_decoded *decoded, const struct uwc_place *place,
		      struct uwc_insn *insn);
void uwc_decoded_add(struct uwc_decoded *decoded, const struct uwc_place *place,
		     const struct uwc_insn *insn);
void uwc_decoded_clear(struct uwc_decoded *decoded);
