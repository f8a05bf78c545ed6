/* SPDX-License-Identifier: MIT */
/*
 * The callers in a user chain depend on what made it:
 *
 *     the kernel, at once or deferred     return addresses, by frame pointers
 *     simpleperf --call-graph fp          the same, moved back into their calls
 *     simpleperf -g                       call sites, by its unwinder
 *     LBR                                 call sites, in the branch stack
 *     our writer                          return addresses less one, by our unwinder
 *
 * The chains of perf inject --convert-callchain pass for the kernel's; see unwind/moved_back.c.
 */
#include "input/perfdata/decode_chains.h"

#define CALL_SITE_FLAGS (UNWCORE_SAMPLE_UNWOUND | UNWCORE_SAMPLE_CALL_SITES)

struct chain_part {
	uint64_t *items;
	size_t count;
};

struct chain_parts {
	struct chain_part kernel;
	struct chain_part user;
};

/* Copies the entries up to the next marker, and returns how many there were. */
static size_t copy_entries(const struct uwc_perf_event *event, const uint8_t *entries, size_t count,
			   uint64_t *copy)
{
	size_t i = 0;

	for (; i < count; i++) {
		copy[i] = uwc_load64(entries + i * UWC_WORD, event->big_endian);
		if (copy[i] >= UWC_CONTEXT_MIN)
			break;
	}
	return i;
}

/* The parts of a hypervisor and of a guest are left out: their addresses are not this machine's. */
static struct chain_parts split_chain(const struct uwc_batch_sample *raw,
				      const struct uwc_sample_parts *parts, unsigned mode)
{
	struct chain_parts chains = { 0 };
	uint64_t context = mode == UWC_MODE_USER     ? UWC_CONTEXT_USER
			   : mode == UWC_MODE_KERNEL ? UWC_CONTEXT_KERNEL
						     : 0;

	for (size_t at = 0; at < parts->chain_count; at++) {
		uint64_t *copy = raw->chain + at;
		size_t count = copy_entries(raw->event, parts->chain + at * UWC_WORD,
					    parts->chain_count - at, copy);

		if (context == UWC_CONTEXT_KERNEL && count && !chains.kernel.count)
			chains.kernel = (struct chain_part){ copy, count };
		else if (context == UWC_CONTEXT_USER && count && !chains.user.count)
			chains.user = (struct chain_part){ copy, count };
		at += count;
		if (at < parts->chain_count)
			context = copy[count];
	}
	if (raw->deferred_count && !chains.user.count) {
		chains.user.items = raw->chain + parts->chain_count;
		chains.user.count = copy_entries(raw->event, raw->deferred, raw->deferred_count,
						 chains.user.items);
	}
	return chains;
}

static void move_forward(struct chain_part entries, size_t first, unsigned distance)
{
	for (size_t i = first; i < entries.count; i++)
		entries.items[i] += distance;
}

/* simpleperf moves back all that the kernel gave it, but for the very first entry. */
static uint32_t restore_simpleperf_chains(const struct uwc_metadata *metadata,
					  struct chain_parts chains)
{
	const char *machine = metadata->host.machine;
	unsigned distance = strstr(machine, "arm") || strstr(machine, "aarch64") ? 2 : 1;

	move_forward(chains.kernel, 1, distance);
	if (!strstr(metadata->recorder.command, "--call-graph fp"))
		return chains.user.count ? CALL_SITE_FLAGS : 0;
	move_forward(chains.user, chains.kernel.count ? 0 : 1, distance);
	return 0;
}

/*
 * LBR has the calls that have not returned, newest first, as many as its registers hold. The leaf
 * is from the sample if that has it, or else the start of the function that was called last.
 */
static struct chain_part copy_lbr_stack(const struct uwc_batch_sample *raw,
					const struct uwc_sample_parts *parts, uint64_t leaf,
					uint64_t *copy)
{
	bool big_endian = raw->event->big_endian;
	struct chain_part user = { copy, 1 };

	for (size_t i = 0; i < parts->branch_count; i++) {
		const uint8_t *branch = parts->branches + i * UWC_BRANCH_ENTRY_SIZE;
		uint64_t from = uwc_load64(branch, big_endian);

		if (!from)
			break;
		/* The kernel's frames are in its own chain. A precise ip can be a call just made.
		 */
		if (from > INT64_MAX || (i == 0 && from == leaf && (raw->misc & UWC_MISC_EXACT_IP)))
			continue;
		if (!leaf)
			leaf = uwc_load64(branch + UWC_WORD, big_endian);
		copy[user.count++] = from;
	}
	copy[0] = leaf;
	return user;
}

/* Replaces the user chain unless LBR has no caller, and returns the sample's flags. */
static uint32_t use_lbr_stack(const struct uwc_batch_sample *raw,
			      const struct uwc_sample_parts *parts, unsigned mode,
			      struct chain_part *user)
{
	uint64_t ip = uwc_sample_word(raw->event, raw->bytes, raw->event->ip_at, 0);
	uint64_t leaf = mode == UWC_MODE_USER && ip && ip <= INT64_MAX ? ip
			: user->count				       ? user->items[0]
								       : 0;
	struct chain_part stack = copy_lbr_stack(
		raw, parts, leaf, raw->chain + parts->chain_count + raw->deferred_count);

	if (stack.count == 1)
		return 0;
	*user = stack;
	return CALL_SITE_FLAGS;
}

int uwc_decode_chains(unwcore_batch *batch, struct uwc_batch_sample *raw,
		      const struct uwc_sample_parts *parts, unsigned mode,
		      struct unwcore_sample *sample)
{
	/* A dump gives a longer chain than LBR. */
	bool has_lbr = parts->branch_count && !parts->stack_size && mode <= UWC_MODE_USER &&
		       uwc_perf_event_has_lbr_stack(raw->event);
	size_t room =
		parts->chain_count + raw->deferred_count + (has_lbr ? parts->branch_count + 1 : 0);

	if (room == 0 && !raw->event->is_rewritten)
		return 0;
	if (room > raw->chain_room) {
		raw->chain = uwc_arena_alloc(&batch->chains, room * UWC_WORD);
		raw->chain_room = raw->chain ? room : 0;
		if (!raw->chain)
			return UNWCORE_E_NO_MEMORY;
	}

	struct chain_parts chains = split_chain(raw, parts, mode);

	if (raw->event->is_rewritten) {
		move_forward(chains.user, 1, 1);
		sample->flags |= UNWCORE_SAMPLE_UNWOUND;
	} else if (has_lbr) {
		sample->flags |= use_lbr_stack(raw, parts, mode, &chains.user);
	} else if (batch->metadata.recorder.is_simpleperf) {
		sample->flags |= restore_simpleperf_chains(&batch->metadata, chains);
	}
	sample->kernel_chain = chains.kernel.items;
	sample->kernel_chain_count = chains.kernel.count;
	sample->user_chain = chains.user.items;
	sample->user_chain_count = chains.user.count;
	return 0;
}
