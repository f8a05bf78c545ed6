/* SPDX-License-Identifier: MIT */
/*
 * A run of plain frames. Nearly every frame needs only sp and fp, so a run tracks those two and
 * notes each rule. The other registers are restored from the notes when a frame needs them.
 *
 * A step waits for memory twice: for a word of the dump, and for the caller's site. So it comes in
 * two halves, each of which asks for what the other will read.
 */
#pragma once

#include "base/cpu.h"
#include "walk/worker.h"

#define UWC_MAX_RUN 256

enum uwc_pace {
	UWC_PACE_GOING,
	UWC_PACE_STOPPED, /* before a frame that is not plain, whose pc is `next_pc` */
	UWC_PACE_ENDED	  /* the chain has ended */
};

struct uwc_run {
	/* The last frame that was entered. It is taken back if its caller cannot be had plainly. */
	uint64_t pc;
	uint64_t cfa;
	uint64_t fp_at;		/* the offset in the dump of the last saved fp, or UWC_FP_UNSAVED */
	const uint8_t *ra_slot; /* NULL unless the return address is simply there */
	uint16_t method;	/* that finds its caller */
	uint8_t checks;		/* on that caller: enum uwc_site_traits */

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
	uint32_t *note;

	const uint32_t *last_note;
	const uint8_t *dump;
	uint64_t dump_start;
	uint64_t word_count; /* offsets below this have eight bytes of the dump */
	uint64_t word_mask;
	uint64_t pointer_mask;
	uint64_t addr_mask;
	struct uwc_walk *walk;
	struct uwc_chain *chain;
	struct uwc_site callee; /* of the last frame, under UWC_SITE_CHECK_TARGET */
	struct uwc_state state; /* in the run's first frame */
	uint32_t notes[UWC_MAX_RUN];
};

#define UWC_FP_UNSAVED UINT64_MAX

/* With `walk`, `chain` and `state` set: enters the first plain frame. False if the chain ends. */
bool uwc_run_start(struct uwc_run *run);
/* The same, after UWC_PACE_STOPPED. */
bool uwc_run_restart(struct uwc_run *run);
/* Takes a started run to the end of its chain. */
void uwc_run_finish(struct uwc_run *run);
/* Starts and finishes several runs in step, so that their waits overlap. Reorders the list. */
void uwc_runs_finish_abreast(struct uwc_run **runs, size_t count);

static inline void uwc_run_mirror_mapping(struct uwc_run *run)
{
	const struct uwc_mapping *mapping = run->walk->recent;

	run->serial = mapping->serial;
	run->mapping_start = mapping->start;
	run->mapping_size = mapping->size;
	run->to_key = uwc_site_key(run->walk->arch, mapping->to_offset, true);
	run->module = mapping->module;
}

/* The rare cases of the steps below. */
enum uwc_pace uwc_run_take_back(struct uwc_run *run);
enum uwc_pace uwc_run_find_next_pc(struct uwc_run *run);
bool uwc_run_change_mapping(struct uwc_run *run);
bool uwc_run_read_fp(const struct uwc_run *run, uint64_t *fp);
/* The next frame's site, or NULL if it fails the checks. */
const struct uwc_site *uwc_run_find_caller(struct uwc_run *run);

/* False if fp is not known. Asks for the caller's fp, which may be in another line than its pc. */
static UWC_ALWAYS_INLINE bool uwc_run_cfa_on_fp(const struct uwc_run *run,
						const struct uwc_pooled *rule, uint64_t *cfa)
{
	uint64_t fp;

	if (run->fp_at < run->word_count)
		fp = uwc_le64(run->dump + run->fp_at) & run->word_mask;
	else if (!uwc_run_read_fp(run, &fp))
		return false;
	*cfa = fp + rule->cfa_offset;

	uint64_t saved_at = *cfa - run->dump_start + rule->fp_offset;

	if (saved_at < run->word_count)
		__builtin_prefetch(run->dump + saved_at);
	return true;
}

/* Writes the next frame, and asks for its return address. */
static UWC_ALWAYS_INLINE enum uwc_pace
uwc_run_enter(struct uwc_run *run, const struct uwc_sites *sites, const struct uwc_site *site)
{
	const struct uwc_pooled *rule = uwc_sites_rule(sites, site->rule);
	struct unwcore_frame *frame = run->frame;
	uint64_t cfa = run->cfa + rule->cfa_offset;
	uint64_t word_count = run->word_count;

	if (UWC_RARELY(run->note == run->last_note))
		return UWC_PACE_STOPPED;
	if (rule->shape != UWC_SHAPE_ON_SP) {
		if (rule->shape < UWC_SHAPE_ROOT ||
		    (rule->shape == UWC_SHAPE_ON_FP && !uwc_run_cfa_on_fp(run, rule, &cfa)))
			return UWC_PACE_STOPPED;
		word_count = cfa > run->cfa ? word_count : 0;
	}

	uint64_t ra_at = cfa - run->dump_start + rule->ra_offset;
	int64_t fp_at = (int64_t)(cfa - run->dump_start + rule->fp_offset);
	const uint8_t *ra_slot = UWC_RARELY(ra_at >= word_count) ? NULL : run->dump + ra_at;

	/* A dump is read once, but a non-temporal prefetch makes the walk slower on a Xeon. */
	__builtin_prefetch(ra_slot ? ra_slot : run->dump);
	run->ra_slot = ra_slot;
	/* A slot below the dump has been popped. As a branch, this would often be mispredicted. */
	run->fp_at ^= (run->fp_at ^ (uint64_t)fp_at) & ((uint64_t)(fp_at < 0) - 1);
	run->pc = run->next_pc;
	run->cfa = cfa;
	frame->ip = run->pc & run->addr_mask;
	frame->vaddr = site->vaddr;
	frame->function = uwc_site_function(site);
	frame->cfa = cfa;
	frame->module = run->module;
	frame->method = run->method;
	frame->flags = site->frame_flags;
	frame->weight = 0;
	run->frame = frame + 1;
	*run->note++ = site->rule;
	run->method = site->method;
	run->checks = site->traits & (UWC_SITE_CHECK_CALL | UWC_SITE_CHECK_TARGET);
	if (UWC_RARELY(site->traits & UWC_SITE_CHECK_TARGET))
		run->callee = *site;
	return UWC_PACE_GOING;
}

/* The first half of a step: reads the return address, and asks for its site. */
static UWC_ALWAYS_INLINE enum uwc_pace uwc_run_leave(struct uwc_run *run,
						     const struct uwc_sites *sites)
{
	if (UWC_RARELY(!run->ra_slot)) {
		enum uwc_pace pace = uwc_run_find_next_pc(run);

		if (pace != UWC_PACE_GOING)
			return pace;
	} else {
		run->next_pc = uwc_le64(run->ra_slot) & run->pointer_mask;
	}
	if (UWC_RARELY(run->next_pc - run->mapping_start >= run->mapping_size) &&
	    !uwc_run_change_mapping(run))
		return uwc_run_take_back(run);
	run->key = 2 * run->next_pc + run->to_key;
	run->hash = uwc_site_hash(run->key, run->serial);
	__builtin_prefetch(uwc_sites_home_of(sites, run->hash));
	return UWC_PACE_GOING;
}

/* The second half: checks the caller, and enters it. */
static UWC_ALWAYS_INLINE enum uwc_pace uwc_run_arrive(struct uwc_run *run,
						      const struct uwc_sites *sites)
{
	const struct uwc_site *site = uwc_sites_home_of(sites, run->hash);
	uint64_t key = run->key;

	site += site->key != key;
	if (UWC_RARELY(site->key != key || site->serial != run->serial) ||
	    (UWC_RARELY(run->checks) &&
	     (run->checks != UWC_SITE_CHECK_CALL || !(site->traits & UWC_SITE_FOLLOWS_CALL)))) {
		site = uwc_run_find_caller(run);
		if (!site)
			return uwc_run_take_back(run);
	}
	return uwc_run_enter(run, sites, site);
}
