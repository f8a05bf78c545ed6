/* SPDX-License-Identifier: MIT */
/*
 * The fast path, for frames whose rule has a simple shape. Nearly every frame needs only sp and fp,
 * so it tracks those two and lists each rule. At a frame that needs more, it restores the other
 * registers from that list and hands over to uwc_full_step().
 *
 * A step waits for memory twice, so it comes in two halves. Each prefetches what the other reads:
 *
 *      uwc_fast_read_return   reads the return address    prefetches its entry in the cache
 *      uwc_fast_add_caller    reads that entry's rule     prefetches the next return address
 */
#pragma once

#include "base/cpu.h"
#include "walk/hotspot.h"
#include "walk/worker.h"

#define UWC_MAX_FAST_FRAMES 256

enum uwc_fast_status {
	UWC_FAST_GOING,
	UWC_FAST_STOPPED, /* before a frame that needs the full step; its pc is `next_pc` */
	UWC_FAST_ENDED	  /* the chain has ended */
};

struct uwc_fast_walk {
	/* The last frame that was added. It is undone if finding its caller needs the full step. */
	uint64_t pc;
	uint64_t sp;
	uint64_t cfa;
	uint64_t fp_at;		/* the offset in the dump of the last saved fp, or UWC_FP_UNSAVED */
	const uint8_t *ra_slot; /* NULL unless the return address is simply there */
	uint16_t method;	/* that finds its caller */
	uint8_t checks;		/* on that caller: enum uwc_address_traits */

	/* The next frame. */
	uint32_t serial; /* this and the next four mirror walk->recent */
	uint64_t mapping_start;
	uint64_t mapping_size;
	uint64_t to_key;
	unwcore_module *module;
	uint64_t next_pc;
	uint64_t key;
	uint64_t hash;
	struct unwcore_frame *frame;
	uint32_t *next_rule;

	const uint32_t *rules_end;
	const uint8_t *dump;
	uint64_t dump_start;
	uint64_t word_count; /* offsets below this have eight bytes of the dump */
	uint64_t word_mask;
	uint64_t pointer_mask;
	uint64_t addr_mask;
	uint64_t *hits; /* the worker's counter */
	struct uwc_walk *walk;
	struct uwc_chain *chain;
	struct uwc_address_entry callee; /* of the last frame, under UWC_ADDRESS_CHECK_TARGET */
	struct uwc_frame_state state;	 /* in the first frame since the last full step */
	uint32_t rules[UWC_MAX_FAST_FRAMES];
};

#define UWC_FP_UNSAVED UINT64_MAX

/*
 * With `walk`, `chain` and `state` set: takes full steps up to the first simple frame, and adds
 * that. False if the chain ends.
 */
bool uwc_fast_start(struct uwc_fast_walk *fast);
/* The same, after UWC_FAST_STOPPED. */
bool uwc_fast_resume(struct uwc_fast_walk *fast);
/* Takes a started walk to the end of its chain. */
void uwc_fast_finish(struct uwc_fast_walk *fast);
/* Starts and finishes several walks in turns, so that their waits overlap. Reorders the list. */
void uwc_fast_interleave(struct uwc_fast_walk **walks, size_t count);

static inline void uwc_fast_copy_mapping(struct uwc_fast_walk *fast)
{
	const struct uwc_mapping *mapping = fast->walk->recent;

	fast->serial = mapping->serial;
	fast->mapping_start = mapping->start;
	fast->mapping_size = mapping->size;
	fast->to_key = uwc_address_key(fast->walk->arch, mapping->to_offset, true);
	fast->module = mapping->module;
}

/* The rare cases of the steps below. */
enum uwc_fast_status uwc_fast_undo_frame(struct uwc_fast_walk *fast);
enum uwc_fast_status uwc_fast_find_next_pc(struct uwc_fast_walk *fast);
bool uwc_fast_change_mapping(struct uwc_fast_walk *fast);
bool uwc_fast_read_fp(const struct uwc_fast_walk *fast, uint64_t *fp);
/* The next frame's entry, or NULL if it fails the checks. */
const struct uwc_address_entry *uwc_fast_find_caller(struct uwc_fast_walk *fast);

/*
 * False if fp is not known. Prefetches the caller's fp, which may be in another line than its pc.
 */
static UWC_ALWAYS_INLINE bool uwc_fast_cfa_on_fp(const struct uwc_fast_walk *fast,
						 const struct uwc_cached_rule *rule, uint64_t *cfa)
{
	uint64_t fp;

	if (fast->fp_at < fast->word_count)
		fp = uwc_le64(fast->dump + fast->fp_at) & fast->word_mask;
	else if (!uwc_fast_read_fp(fast, &fp))
		return false;
	*cfa = fp + rule->cfa_offset;

	uint64_t saved_at = *cfa - fast->dump_start + rule->fp_offset;

	if (saved_at < fast->word_count)
		__builtin_prefetch(fast->dump + saved_at);
	return true;
}

/* Writes the next frame, and prefetches its return address. */
static UWC_ALWAYS_INLINE enum uwc_fast_status
uwc_fast_add_frame(struct uwc_fast_walk *fast, const struct uwc_address_cache *cache,
		   const struct uwc_address_entry *entry)
{
	const struct uwc_cached_rule *rule = uwc_addresses_rule(cache, entry->rule);
	struct unwcore_frame *frame = fast->frame;
	uint64_t cfa = fast->cfa + rule->cfa_offset;
	uint64_t word_count = fast->word_count;

	if (UWC_RARELY(fast->next_rule == fast->rules_end))
		return UWC_FAST_STOPPED;
	if (rule->shape != UWC_SHAPE_ON_SP) {
		if (rule->shape < UWC_SHAPE_ROOT ||
		    (rule->shape == UWC_SHAPE_ON_FP && !uwc_fast_cfa_on_fp(fast, rule, &cfa)))
			return UWC_FAST_STOPPED;
		word_count = cfa > fast->cfa ? word_count : 0;
	}

	uint64_t ra_at = cfa - fast->dump_start + rule->ra_offset;
	int64_t fp_at = (int64_t)(cfa - fast->dump_start + rule->fp_offset);
	const uint8_t *ra_slot = UWC_RARELY(ra_at >= word_count) ? NULL : fast->dump + ra_at;

	/* A dump is read once, but a non-temporal prefetch makes the walk slower on a Xeon. */
	__builtin_prefetch(ra_slot ? ra_slot : fast->dump);
	fast->ra_slot = ra_slot;
	/* A slot below the dump has been popped. As a branch, this would often be mispredicted. */
	fast->fp_at ^= (fast->fp_at ^ (uint64_t)fp_at) & ((uint64_t)(fp_at < 0) - 1);
	fast->pc = fast->next_pc;
	fast->sp = fast->cfa;
	fast->cfa = cfa;
	frame->ip = fast->pc & fast->addr_mask;
	frame->vaddr = entry->vaddr;
	frame->function = uwc_entry_function(entry);
	frame->cfa = cfa;
	frame->module = fast->module;
	frame->method = fast->method;
	frame->flags = entry->frame_flags;
	frame->weight = 0;
	fast->frame = frame + 1;
	*fast->next_rule++ = entry->rule;
	fast->method = entry->method;
	fast->checks = entry->traits & UWC_ADDRESS_CHECKS;
	if (UWC_RARELY(entry->traits & UWC_ADDRESS_CHECK_TARGET))
		fast->callee = *entry;
	return UWC_FAST_GOING;
}

/* The first half of a step: reads the return address, and prefetches its entry. */
static UWC_ALWAYS_INLINE enum uwc_fast_status
uwc_fast_read_return(struct uwc_fast_walk *fast, const struct uwc_address_cache *cache)
{
	if (UWC_RARELY(!fast->ra_slot)) {
		enum uwc_fast_status status = uwc_fast_find_next_pc(fast);

		if (status != UWC_FAST_GOING)
			return status;
	} else {
		fast->next_pc = uwc_le64(fast->ra_slot) & fast->pointer_mask;
	}
	if (UWC_RARELY(fast->next_pc - fast->mapping_start >= fast->mapping_size) &&
	    !uwc_fast_change_mapping(fast))
		return uwc_fast_undo_frame(fast);
	fast->key = 2 * fast->next_pc + fast->to_key;
	fast->hash = uwc_address_hash(fast->key, fast->serial);
	__builtin_prefetch(uwc_addresses_home(cache, fast->hash));
	return UWC_FAST_GOING;
}

/* Whether the last frame's caller or callee has CFI. Steps out of JIT code are checked more there.
 */
static UWC_ALWAYS_INLINE bool uwc_fast_borders_on_table(const struct uwc_fast_walk *fast,
							const struct uwc_address_entry *caller)
{
	return caller->method == UNWCORE_METHOD_CFI || fast->frame[-1].method == UNWCORE_METHOD_CFI;
}

/* Whether what is cached of a caller is enough for the last frame's checks. */
static UWC_ALWAYS_INLINE bool uwc_fast_passes_at_once(const struct uwc_fast_walk *fast,
						      const struct uwc_address_entry *caller)
{
	if (fast->checks == UWC_ADDRESS_CHECK_TARGET)
		return caller->may_call_anything;
	return caller->traits & UWC_ADDRESS_FOLLOWS_CALL &&
	       (fast->checks == UWC_ADDRESS_CHECK_CALL ||
		(fast->checks & UWC_ADDRESS_CHECK_RECORD &&
		 !uwc_fast_borders_on_table(fast, caller) && !uwc_runs_hotspot(fast->walk)));
}

/* The second half: checks the caller, and enters it. */
static UWC_ALWAYS_INLINE enum uwc_fast_status
uwc_fast_add_caller(struct uwc_fast_walk *fast, const struct uwc_address_cache *cache)
{
	const struct uwc_address_entry *entry = uwc_addresses_home(cache, fast->hash);
	uint64_t key = fast->key;

	entry += entry->key != key;
	if (UWC_RARELY(entry->key != key || entry->serial != fast->serial) ||
	    (UWC_RARELY(fast->checks) && !uwc_fast_passes_at_once(fast, entry))) {
		entry = uwc_fast_find_caller(fast);
		if (!entry)
			return uwc_fast_undo_frame(fast);
	} else {
		++*fast->hits;
	}
	return uwc_fast_add_frame(fast, cache, entry);
}
