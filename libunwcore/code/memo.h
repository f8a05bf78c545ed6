/* SPDX-License-Identifier: MIT */
/* Answers about addresses in modules that a worker has already worked out. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "store/module.h"

enum uwc_question {
	UWC_ASK_BINDING,
	UWC_ASK_RETURNS,
	UWC_ASK_EXTENT,
	UWC_ASK_HEADS,
	UWC_ASK_PROFILE,
	UWC_ASK_FUNCTION,
	UWC_ASK_CALLS,
	UWC_ASK_ANALYSED_CALLS,
	UWC_ASK_NEAR_CALLS,
	UWC_ASK_EXITS,
	UWC_ASK_ENTRIES,
	UWC_ASK_CALLERS,
	UWC_ASK_TARGETS,
	UWC_ASK_VARIANTS,
	UWC_ASK_STUBS,
	UWC_ASK_RESOLVED_SLOTS,
	UWC_ASK_READINGS,
	UWC_ASK_RETURN_READINGS,
	UWC_ASK_GUESSED_READINGS
};

/* A zeroed memo with a `limit` is empty. */
struct uwc_memo {
	struct uwc_map map;
	struct uwc_arena arena;
	size_t limit;
};

/* What to give as `vaddr` for a question that is about a second module too. */
static inline uint64_t uwc_memo_key_with(uint64_t vaddr, const unwcore_module *other)
{
	return vaddr ^ (uint64_t)uwc_module_identity(other)->serial << 40;
}

const void *uwc_memo_find(const struct uwc_memo *memo, enum uwc_question question,
			  const unwcore_module *module, uint64_t vaddr);
/* Room for an answer, which the caller fills at once. NULL if out of memory. */
void *uwc_memo_add(struct uwc_memo *memo, enum uwc_question question, const unwcore_module *module,
		   uint64_t vaddr, size_t size);
/* Adds a list: an answer that is a count, and then so many addresses. NULL if out of memory. */
const uint64_t *uwc_memo_add_list(struct uwc_memo *memo, enum uwc_question question,
				  const unwcore_module *module, uint64_t vaddr,
				  const uint64_t *items, size_t count);
/* Returns how many were copied. The list may be NULL. */
size_t uwc_memo_copy_list(const uint64_t *list, uint64_t *items, size_t capacity);
/* Answers last until one of these two, so call them only where none is in use. */
void uwc_memo_clear(struct uwc_memo *memo);
void uwc_memo_trim(struct uwc_memo *memo);
