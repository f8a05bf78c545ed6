/* SPDX-License-Identifier: MIT */
/* Putting a sample's chain together: kernel frames, then whatever it has of user mode. */
#include "unwind/unwind.h"

#include "base/frame.h"
#include "skew/skew.h"
#include "walk/frame_pointer.h"

#define LOWEST_CODE_ADDR 4096

static bool add_kernel_frame(const struct unwcore_sample *sample, uint64_t addr,
			     struct uwc_chain *chain)
{
	const struct uwc_mapping *mapping =
		sample->kernel_space ? uwc_space_find(sample->kernel_space, addr) : NULL;

	return uwc_chain_add(
		chain,
		(struct unwcore_frame){ .ip = addr,
					.vaddr = addr,
					.module = mapping ? mapping->module : NULL,
					.method = UNWCORE_METHOD_KERNEL,
					.flags = chain->count ? UNWCORE_FRAME_RETURN_ADDRESS : 0 });
}

/* A kernel-made chain starts at the interrupt, so a precise ip replaces its first entry. */
static bool add_kernel_frames(const struct unwcore_sample *sample, struct uwc_chain *chain)
{
	bool has_leaf = sample->flags & UNWCORE_SAMPLE_KERNEL && sample->ip;

	if (has_leaf && !add_kernel_frame(sample, sample->ip, chain))
		return false;
	/* The walker of 32-bit ARM kernels can end on a small number, which is no frame. */
	for (size_t i = has_leaf; i < sample->kernel_chain_count; i++)
		if (sample->kernel_chain[i] >= LOWEST_CODE_ADDR &&
		    !add_kernel_frame(sample, sample->kernel_chain[i], chain))
			return false;
	return true;
}

static void add_foreign_frames(struct uwc_walk *walk, struct uwc_chain *chain)
{
	const struct unwcore_sample *sample = walk->sample;

	chain->end = UNWCORE_END_UNKNOWN_ARCH;
	if (sample->user_chain_count && sample->flags & UNWCORE_SAMPLE_UNWOUND) {
		uwc_add_unwound_chain(walk, chain);
		return;
	}
	if (!sample->user_chain_count && sample->ip && !(sample->flags & UNWCORE_SAMPLE_KERNEL))
		uwc_chain_add(chain, uwc_frame_without_lookup(walk, sample->ip, false));
	for (size_t i = 0; i < sample->user_chain_count; i++) {
		struct unwcore_frame frame =
			uwc_frame_without_lookup(walk, sample->user_chain[i], i > 0);

		if ((i > 0 && !frame.module) || !uwc_chain_add(chain, frame))
			break;
	}
}

static void add_lone_leaf(struct uwc_walk *walk, uint64_t pointer, struct uwc_chain *chain)
{
	struct uwc_address_info info;

	chain->end = UNWCORE_END_NO_STACK;
	if (pointer && uwc_walk_find(walk, pointer, false, &info))
		uwc_chain_add(chain, uwc_info_frame(&info, UNWCORE_METHOD_SAMPLE));
	else if (pointer)
		uwc_chain_add(chain, uwc_frame_without_lookup(walk, pointer, false));
}

/* A frame's ip has lost its mode bits, so a call in any mode will do. */
static bool follows_no_call(struct uwc_walk *walk, const struct unwcore_frame *frame)
{
	struct uwc_address_info info;

	if (frame->method != UNWCORE_METHOD_CFI || frame->flags & UNWCORE_FRAME_FILE_OFFSET ||
	    !(frame->flags & UNWCORE_FRAME_RETURN_ADDRESS))
		return false;
	for (uint64_t mode = 0; mode <= walk->arch->mode_mask; mode++)
		if (!uwc_walk_find(walk, frame->ip | mode, true, &info) ||
		    uwc_code_follows_call(walk->code, &info.pc) != UWC_CALL_NONE)
			return false;
	return true;
}

/* The index of the first frame whose table has led past a switch of stacks, or else the count. */
static size_t find_stack_switch(struct uwc_walk *walk, const struct uwc_chain *chain)
{
	for (size_t i = 0; i < chain->count; i++) {
		const struct unwcore_frame *frame = &chain->frames[i];
		struct uwc_address_info info;

		if (frame->method != UNWCORE_METHOD_KERNEL &&
		    (i + 1 == chain->count || frame[1].method == UNWCORE_METHOD_CFI) &&
		    uwc_walk_find(walk, frame->ip, frame->flags & UNWCORE_FRAME_RETURN_ADDRESS,
				  &info) &&
		    uwc_has_elf_table(&info) && !(info.traits & UWC_ADDRESS_CHECK_TARGET) &&
		    uwc_code_has_switched_stacks(walk->code, &info.pc))
			return i;
	}
	return chain->count;
}

/*
 * A table's callers are taken on trust, unless the chain ends badly. Then its last frames may be
 * what lay above a fiber's stack: stale return addresses, or mere pointers to code.
 */
static void drop_stray_frames(struct uwc_walk *walk, struct uwc_chain *chain)
{
	if (chain->end != UNWCORE_END_NO_MAPPING && chain->end != UNWCORE_END_BAD_FRAME &&
	    chain->end != UNWCORE_END_NO_RULE && chain->end != UNWCORE_END_OTHER_STACK)
		return;

	size_t last = find_stack_switch(walk, chain);

	if (last < chain->count) {
		chain->frames[last].cfa = 0;
		chain->count = last + 1;
		chain->end = UNWCORE_END_OTHER_STACK;
		return;
	}
	while (chain->end != UNWCORE_END_OTHER_STACK && chain->count > 1 &&
	       follows_no_call(walk, &chain->frames[chain->count - 1])) {
		chain->count--;
		chain->end = UNWCORE_END_BAD_FRAME;
	}
}

/* Such a chain is mostly the kernel's, so only one that fails its checks gets a second look. */
static void add_unmarked_chain(struct uwc_walk *walk, struct uwc_chain *chain)
{
	size_t kernel_frames = chain->count;

	uwc_add_recorded_chain(walk, chain);
	if (chain->end == UNWCORE_END_BAD_FRAME && uwc_callers_are_moved_back(walk)) {
		chain->count = kernel_frames;
		uwc_add_call_sites(walk, chain);
	}
}

/* Returns true if the dump is still to be walked, from unwinding->fast.state. */
static bool add_user_frames(struct uwc_unwinding *unwinding)
{
	struct uwc_walk *walk = &unwinding->walk;
	struct uwc_chain *chain = &unwinding->chain;
	struct uwc_regs *regs = &unwinding->fast.state.regs;
	const struct unwcore_sample *sample = walk->sample;
	const struct uwc_arch *arch = walk->arch;
	bool in_kernel = sample->flags & UNWCORE_SAMPLE_KERNEL;

	if (uwc_walk_load(walk, regs))
		return !sample->skew || in_kernel ||
		       uwc_skew_repair(walk, &unwinding->fast.state, chain, &unwinding->result);
	if (sample->user_chain_count && sample->flags & UNWCORE_SAMPLE_UNWOUND) {
		uwc_add_unwound_chain(walk, chain);
	} else if (sample->user_chain_count) {
		add_unmarked_chain(walk, chain);
	} else if (regs->known & UWC_BIT(arch->pc)) {
		add_lone_leaf(walk, regs->value[arch->pc], chain);
	} else {
		add_lone_leaf(walk, in_kernel ? 0 : sample->ip, chain);
	}
	return false;
}

static bool may_be_continued(const struct uwc_walk *walk, const struct uwc_chain *chain)
{
	return walk->sample->user_chain_count > 1 && !walk->stack.memory && chain->count &&
	       !(walk->sample->flags & UNWCORE_SAMPLE_UNWOUND) &&
	       (chain->end == UNWCORE_END_TRUNCATED || chain->end == UNWCORE_END_OTHER_STACK);
}

/* A chain that is only a walk of the dump knows if it has a guess, which spares a pass over it. */
static size_t count_sure_frames(const struct uwc_walk *walk, const struct uwc_chain *chain)
{
	if (uwc_walk_has_stack(walk) && !walk->sample->skew && !walk->has_guessed)
		return chain->count;
	return uwc_count_before_guess(chain->frames, chain->count);
}

bool uwc_unwinding_begin(struct uwc_unwinding *unwinding)
{
	struct uwc_walk *walk = &unwinding->walk;
	struct uwc_fast_walk *fast = &unwinding->fast;
	bool has_room = add_kernel_frames(walk->sample, &unwinding->chain);

	unwinding->result = (struct unwcore_result){ .size = sizeof(unwinding->result),
						     .skid = UNWCORE_SKID_UNKNOWN };
	fast->walk = walk;
	fast->chain = &unwinding->chain;
	fast->state.method = UNWCORE_METHOD_SAMPLE;
	fast->state.is_return = false;
	if (has_room && walk->sample->details_size && uwc_add_detailed_chain(unwinding))
		return false;
	if (has_room && !walk->arch)
		add_foreign_frames(walk, &unwinding->chain);
	return has_room && walk->arch && add_user_frames(unwinding);
}

int uwc_unwinding_end(struct uwc_unwinding *unwinding)
{
	struct uwc_walk *walk = &unwinding->walk;
	struct uwc_chain *chain = &unwinding->chain;
	struct unwcore_result *result = &unwinding->result;
	unwcore_worker *worker = walk->worker;

	if (uwc_walk_has_stack(walk)) {
		if (chain->end == UNWCORE_END_TRUNCATED &&
		    walk->sample->flags & UNWCORE_SAMPLE_WHOLE_STACK)
			chain->end = UNWCORE_END_BAD_FRAME;

		size_t count = chain->count;

		drop_stray_frames(walk, chain);
		/* The rivals follow the chain, and may have joined it at a dropped frame. */
		if (chain->count != count)
			result->rival_frame_count = 0;
		if (may_be_continued(walk, chain))
			uwc_continue_chain(walk, chain, result->rival_frame_count);
	}
	result->sure_frame_count = (uint32_t)count_sure_frames(walk, chain);
	if (worker->flags & UNWCORE_WORKER_STRICT) {
		if (result->sure_frame_count < chain->count)
			chain->end = UNWCORE_END_STRICT;
		chain->count = result->sure_frame_count;
		result->rival_frame_count = 0;
	}
	result->frame_count = (uint32_t)chain->count;
	result->end = chain->end;
	if (worker->account.out_of_memory)
		return UNWCORE_E_NO_MEMORY;
	worker->counters.samples++;
	worker->counters.frames += chain->count;
	return 0;
}

int uwc_unwinding_run(struct uwc_unwinding *unwinding)
{
	if (uwc_unwinding_begin(unwinding) && uwc_fast_start(&unwinding->fast))
		uwc_fast_finish(&unwinding->fast);
	return uwc_unwinding_end(unwinding);
}
