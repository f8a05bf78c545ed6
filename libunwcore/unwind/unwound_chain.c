/* SPDX-License-Identifier: MIT */
/* A user chain that LBR or another unwinder made. It is taken on trust, and only located. */
#include "base/frame.h"
#include "code/context.h"
#include "unwind/chain_details.h"
#include "unwind/unwind.h"
#include "walk/worker.h"

#define LONGEST_CALL 15

struct unwcore_frame uwc_frame_without_lookup(struct uwc_walk *walk, uint64_t addr, bool is_return)
{
	const struct uwc_mapping *mapping = uwc_space_find(walk->space, addr);
	struct unwcore_frame frame = {
		.ip = addr,
		.vaddr = addr,
		.method = is_return ? UNWCORE_METHOD_RECORDED : UNWCORE_METHOD_SAMPLE,
		.flags = is_return ? UNWCORE_FRAME_RETURN_ADDRESS : 0,
	};

	if (!mapping)
		return frame;
	frame.module = mapping->module;
	frame.vaddr = addr + mapping->to_offset;
	if (uwc_module_identity(frame.module)->id.kind == UNWCORE_MODULE_JIT)
		return frame;
	if (!uwc_module_vaddr(&walk->worker->account, frame.module, frame.vaddr, &frame.vaddr))
		frame.flags |= UNWCORE_FRAME_FILE_OFFSET;
	return frame;
}

/* Where a call that holds `site` ends, as a distance from it, plus its mode bits; or 0. */
static uint32_t find_end_of_call(struct uwc_code *code, const struct uwc_pc *site)
{
	const struct uwc_arch *arch = site->arch;

	for (uint32_t distance = arch->code_align; distance <= LONGEST_CALL;
	     distance += arch->code_align)
		for (uint32_t mode = 0; mode <= arch->mode_mask; mode++) {
			struct uwc_pc end = uwc_pc_at(site, (site->vaddr + distance) | mode);
			struct uwc_insn call;

			end.is_return = true;
			for (unsigned choice = 0; uwc_code_call_before(code, &end, choice, &call);
			     choice++)
				if (call.length >= distance)
					return distance + mode;
		}
	return 0;
}

bool uwc_find_call_site(struct uwc_walk *walk, uint64_t site, struct uwc_address_info *info)
{
	uint64_t unit = site - site % walk->arch->code_align;

	if (!uwc_walk_find(walk, unit + walk->arch->code_align, true, info))
		return false;

	struct uwc_call_verdict pair = { info->key, 0, info->serial, UWC_ASK_END_OF_CALL, 0 };
	struct uwc_pc pc = uwc_pc_at(&info->pc, info->pc.vaddr - walk->arch->code_align);

	if (!uwc_addresses_find_verdict(&walk->worker->cache, &pair)) {
		if (!(info->frame_flags & UNWCORE_FRAME_FILE_OFFSET))
			pair.verdict = find_end_of_call(walk->code, &pc);
		uwc_walk_add_verdict(walk, &pair);
	}
	if (pair.verdict)
		return uwc_walk_find(walk, unit + pair.verdict, true, info);

	/* No call is seen, as in an interpreter's bytecode. The site is still the byte to name. */
	uint64_t excess = unit + walk->arch->code_align - (site + 1);

	info->addr -= excess;
	info->pc.vaddr -= excess;
	return true;
}

/* What the markers so far say of the next frame. */
struct marker_state {
	uint16_t method;
	uint16_t flags;
	bool is_stitched;
	bool has_gap; /* anywhere */
};

/* False if the entry is a frame, and no marker. */
static bool take_marker(const struct uwc_walk *walk, uint64_t entry, struct marker_state *marks)
{
	uint64_t marker = (entry - UWC_FIRST_MARKER) / UWC_MARKER_SIZE;
	const struct uwc_mapping *mapping =
		marker < UWC_MARKER_COUNT ? uwc_space_find(walk->space, entry) : NULL;

	if (!mapping ||
	    strcmp(uwc_module_identity(mapping->module)->id.path, uwc_markers[marker].name) != 0)
		return false;
	if (marker == UWC_MARKER_GAP) {
		marks->flags = UNWCORE_FRAME_AFTER_GAP;
		marks->has_gap = true;
	} else {
		marks->method = uwc_markers[marker].method;
		marks->is_stitched |= marker == UWC_MARKER_STITCHED;
	}
	return true;
}

void uwc_add_unwound_chain(struct uwc_walk *walk, struct uwc_chain *chain)
{
	const struct unwcore_sample *sample = walk->sample;
	struct marker_state marks = { .method = UNWCORE_METHOD_SAMPLE };
	bool is_root = false;

	for (size_t i = 0; i < sample->user_chain_count; i++) {
		uint64_t entry = sample->user_chain[i];
		bool is_site = i > 0 && sample->flags & UNWCORE_SAMPLE_CALL_SITES;
		struct uwc_address_info info;

		/* An unused entry of LBR, or one that simpleperf has erased. */
		if (is_site && !entry)
			break;
		if (i > 0 && take_marker(walk, entry, &marks))
			continue;

		bool found = walk->arch && (is_site ? uwc_find_call_site(walk, entry, &info)
						    : uwc_walk_find(walk, entry, i > 0, &info));
		struct unwcore_frame frame =
			found ? uwc_info_frame(&info, marks.method)
			      : uwc_frame_without_lookup(walk, entry + is_site, i > 0);

		is_root = found && uwc_is_root(&info);
		frame.method = marks.method;
		frame.flags |= marks.flags;
		if (!uwc_chain_add(chain, frame))
			return;
		marks.method =
			marks.is_stitched ? UNWCORE_METHOD_STITCHED : UNWCORE_METHOD_RECORDED;
		marks.flags = 0;
	}
	if (walk->arch)
		chain->end =
			is_root && !marks.has_gap ? UNWCORE_END_COMPLETE : UNWCORE_END_RECORDED;
}

/* `entry` is as perf has it: one less than the ip, if that is a return address. */
static struct unwcore_frame frame_in_run(struct uwc_walk *walk, uint64_t entry,
					 const struct uwc_frame_run *run)
{
	bool is_return = run->flags & UNWCORE_FRAME_RETURN_ADDRESS;
	struct uwc_address_info info;
	struct unwcore_frame frame =
		walk->arch && uwc_walk_find(walk, entry + is_return, is_return, &info)
			? uwc_info_frame(&info, run->method)
			: uwc_frame_without_lookup(walk, entry + is_return, is_return);

	frame.method = run->method;
	/* These two flags also depend on the files that are available now. */
	frame.flags = (run->flags & ~UNWCORE_FRAME_FILE_OFFSET) |
		      (frame.flags & (UNWCORE_FRAME_FILE_OFFSET | UNWCORE_FRAME_UNVERIFIED));
	frame.cfa = run->count == 1 ? run->last_cfa : 0;
	return frame;
}

/* False if the runs do not cover just the chain's frames. */
static bool add_runs(struct uwc_walk *walk, struct uwc_chain_details *details,
		     struct uwc_chain *chain)
{
	const struct unwcore_sample *sample = walk->sample;
	struct marker_state unused = { 0 };
	struct uwc_frame_run run = { 0 };

	chain->end = details->end;
	for (size_t i = 0; i < sample->user_chain_count; i++) {
		if (i > 0 && take_marker(walk, sample->user_chain[i], &unused))
			continue;
		if (!run.count && !uwc_details_next_run(details, &run))
			return false;
		/* The reader has moved every caller forward. */
		if (!uwc_chain_add(chain,
				   frame_in_run(walk, sample->user_chain[i] - (i > 0), &run)))
			return true;
		run.count--;
	}
	return !run.count && !uwc_details_next_run(details, &run);
}

bool uwc_add_detailed_chain(struct uwc_unwinding *unwinding)
{
	struct uwc_walk *walk = &unwinding->walk;
	struct uwc_chain *chain = &unwinding->chain;
	const struct uwc_chain before = *chain;
	struct uwc_chain_details details;

	if (!uwc_details_read(walk->sample->details, walk->sample->details_size, &details) ||
	    !add_runs(walk, &details, chain)) {
		*chain = before;
		return false;
	}
	unwinding->result.repair = details.repair;
	unwinding->result.skid = details.skid;

	/* A strict chain would never have been stitched. */
	size_t unwound = uwc_count_before_stitch(chain->frames, chain->count);

	if (walk->worker->flags & UNWCORE_WORKER_STRICT && unwound < chain->count) {
		chain->count = unwound;
		chain->end = UNWCORE_END_TRUNCATED;
	}
	return true;
}
