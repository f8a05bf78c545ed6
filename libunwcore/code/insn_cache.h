/* SPDX-License-Identifier: MIT */
/* The instructions that a worker's explorers have decoded. Paths from nearby pcs overlap. */
#pragma once

#include "code/code.h"

/* A zeroed cache with a `capacity` is empty. Without memory it keeps nothing. */
struct uwc_insn_cache {
	uint32_t *slots; /* by address: offsets in `log`, or 0 */
	char *log;	 /* in the order of decoding, which later paths mostly follow again */
	size_t slot_count;
	size_t used;
	size_t size;	 /* of the log, which is small until it has been full once */
	size_t capacity; /* in bytes, for the log; the slots add a quarter at most */
};

/* These take a pc of known mode in a module. */
bool uwc_insn_cache_find(const struct uwc_insn_cache *insns, const struct uwc_pc *pc,
			 struct uwc_insn *insn);
void uwc_insn_cache_add(struct uwc_insn_cache *insns, const struct uwc_pc *pc,
			const struct uwc_insn *insn);
void uwc_insn_cache_clear(struct uwc_insn_cache *insns);
