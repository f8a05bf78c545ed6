/* SPDX-License-Identifier: MIT */
/*
 * A chain of perf inject --convert-callchain. perf expands each frame into its inlined functions,
 * and then stores the frame's address once for each that it does not take for an inlined one. It
 * goes by the names from addr2line, so a frame can come out several times, or not at all.
 */
#include <string.h>

#include "base/strings.h"
#include "unwind/recorded_chain.h"

/* How often one frame's address may have been stored. */
struct frame_copies {
	uint16_t most;	 /* the number of its functions, inlined or not */
	uint16_t likely; /* how many of those addr2line gives the frame's own name */
};

static const char *symbol_at(const unwcore_names *names, size_t depth)
{
	struct unwcore_name name = { .size = sizeof(name) };

	return !unwcore_names_get(names, 0, depth, &name) && name.symbol ? name.symbol : "";
}

static bool is_mangled(const char *symbol)
{
	return uwc_starts_with(symbol, "_Z");
}

/* GNU addr2line takes the ELF symbol for an innermost C++ function that has no linkage name. */
static struct frame_copies count_copies(const unwcore_names *names)
{
	uint16_t depth = (uint16_t)UWC_MIN(unwcore_names_depth(names, 0), UINT16_MAX);
	struct frame_copies copies = { 1, 1 };

	for (; copies.most < depth; copies.most++) {
		const char *own = symbol_at(names, depth - 1U);
		const char *inlined = symbol_at(names, copies.most - 1U);

		copies.likely += !strcmp(inlined, own) ||
				 (copies.most == 1 && is_mangled(own) && !is_mangled(inlined));
	}
	return copies;
}

static struct frame_copies copies_of(struct uwc_walk *walk, const struct uwc_address_info *site)
{
	static const struct unwcore_naming_options options = {
		.size = sizeof(options),
		.flags = UNWCORE_NAMING_INLINE | UNWCORE_NAMING_MANGLED,
	};
	struct uwc_call_verdict answer = { site->key, 0, site->serial, UWC_ASK_COPIES, 0 };
	struct frame_copies copies = { 1, 1 };

	if (!uwc_addresses_find_verdict(&walk->worker->cache, &answer)) {
		struct unwcore_frame frame = uwc_info_frame(site, UNWCORE_METHOD_RECORDED);
		unwcore_names *names;

		if (unwcore_symbolize(&frame, 1, sizeof(frame), &options, &names) < 0) {
			walk->worker->account.out_of_memory = true;
			return copies;
		}
		copies = count_copies(names);
		unwcore_names_free(names);
		answer.verdict = (uint32_t)copies.most << 16 | copies.likely;
		uwc_walk_add_verdict(walk, &answer);
	}
	return (struct frame_copies){ answer.verdict >> 16, answer.verdict & UINT16_MAX };
}

/* The frames that a run of equal entries stands for. */
struct repeated_frame {
	size_t count;
	bool may_be_more;
};

static struct repeated_frame judge_run(struct uwc_walk *walk, const struct uwc_address_info *site,
				       size_t entries)
{
	enum uwc_verdict recurs =
		entries > 1 ? uwc_walk_check_call(walk, site, site) : UWC_CALL_ELSEWHERE;

	if (recurs == UWC_CALL_ELSEWHERE)
		return (struct repeated_frame){ 1, false };

	struct frame_copies copies = copies_of(walk, site);

	if (recurs != UWC_CALL_REACHES && entries <= copies.most)
		return (struct repeated_frame){ 1, false };
	/* It is recursion, and each entry may be a frame after all. */
	if (copies.likely > 1 && entries % copies.likely == 0)
		return (struct repeated_frame){ entries / copies.likely, true };
	return (struct repeated_frame){ entries, false };
}

static size_t count_equal(const uint64_t *at, const uint64_t *end, uint64_t value)
{
	size_t count = 0;

	while (at + count < end && at[count] == value)
		count++;
	return count;
}

/* The sample's own ip, if perf has left the leaf out. */
static uint64_t leaf_of(struct uwc_walk *walk)
{
	const struct unwcore_sample *sample = walk->sample;
	uint64_t first = sample->user_chain[0];

	return sample->ip && sample->ip != first && !(sample->flags & UNWCORE_SAMPLE_KERNEL) &&
			       uwc_is_last_byte_of_call(walk, first)
		       ? sample->ip
		       : first;
}

static bool skips_frames(struct uwc_walk *walk, const struct uwc_address_info *caller,
			 const struct uwc_address_info *callee)
{
	return !uwc_is_trampoline(caller) && !uwc_is_trampoline(callee) &&
	       uwc_walk_check_call(walk, caller, callee) == UWC_CALL_ELSEWHERE;
}

void uwc_add_call_sites(struct uwc_walk *walk, struct uwc_chain *chain)
{
	const uint64_t *at = walk->sample->user_chain, *end = at + walk->sample->user_chain_count;
	uint64_t leaf = leaf_of(walk);
	struct uwc_address_info info;
	bool is_found = uwc_walk_find(walk, leaf, false, &info);
	bool has_gap = false, is_in_gap = false;

	if (!uwc_chain_add(chain, is_found ? uwc_info_frame(&info, UNWCORE_METHOD_SAMPLE)
					   : uwc_frame_without_lookup(walk, leaf, false)))
		return;
	/* No instruction starts at the last byte of a call, so the leaf's repeats are all false. */
	for (at += count_equal(at, end, leaf); at < end && *at;) {
		struct uwc_address_info site;
		bool has_site = uwc_find_call_site(walk, *at, &site);
		size_t entries = count_equal(at, end, *at);
		struct repeated_frame run = { entries, false };
		struct unwcore_frame frame =
			has_site ? uwc_info_frame(&site, UNWCORE_METHOD_RECORDED)
				 : uwc_frame_without_lookup(walk, *at + 1, true);

		if (has_site) {
			run = judge_run(walk, &site, entries);
			is_in_gap |= is_found && skips_frames(walk, &site, &info);
			info = site;
		}
		is_found = has_site;
		has_gap |= is_in_gap;
		frame.flags |= UNWCORE_FRAME_CONVERTED | (is_in_gap ? UNWCORE_FRAME_AFTER_GAP : 0);
		for (; run.count; run.count--, frame.flags &= ~UNWCORE_FRAME_AFTER_GAP)
			if (!uwc_chain_add(chain, frame))
				return;
		is_in_gap = run.may_be_more;
		at += entries;
	}
	chain->end = is_found && uwc_is_root(&info) && !has_gap ? UNWCORE_END_COMPLETE
								: UNWCORE_END_RECORDED;
}
