/* SPDX-License-Identifier: MIT */
/*
 * A user chain that the kernel made from frame pointers, kept as far as it checks out. The kernel
 * follows one layout of record blindly: where code has another it reports junk, and where a
 * function has made no record it passes over that function's caller.
 */
#include "code/reachable.h"
#include "unwind/unwind.h"

#define MAX_CALLS 256
#define MAX_SWEPT_BYTES 65536
#define MAX_PROLOGUE_INSNS 8
#define NOTHING_SKIPPED INT32_MIN

struct call {
	uint64_t return_pointer;
	bool indirect;
};

static bool is_trampoline(const struct uwc_address_info *info)
{
	return info->frame_flags & UNWCORE_FRAME_SIGNAL;
}

static bool returns_by_link(const struct uwc_address_info *info)
{
	return info->rule && info->rule->ra.where == UWC_IS_REG &&
	       info->rule->ra.base == info->pc.arch->link;
}

/* Whether the next few instructions point fp at a new record, by sp or a copy of it. */
static bool is_about_to_link(struct uwc_code *code, struct uwc_pc at)
{
	const struct uwc_arch *arch = at.arch;
	struct uwc_insn insn;

	at.state = uwc_code_mode(code, &at);
	at.state_known = true;
	for (int i = 0; i < MAX_PROLOGUE_INSNS && uwc_code_decode(code, &at, &insn) &&
			insn.flow == UWC_FLOW_NEXT;
	     i++) {
		for (const struct uwc_op *op = insn.ops; op < insn.ops + insn.op_count; op++)
			if (op->reg == arch->fp && op->kind != UWC_OP_STORE)
				return op->kind == UWC_OP_SET && op->index == UWC_NO_REG &&
				       op->base < UWC_MAX_REGS;
		at.vaddr += insn.length;
		at.state = insn.next_state;
	}
	return false;
}

static bool is_in_prologue(struct uwc_walk *walk, const struct uwc_address_info *leaf)
{
	struct uwc_call_verdict pair = { leaf->key, 0, leaf->serial, UWC_ASK_PROLOGUE, 0 };

	if (leaf->pc.is_return || leaf->frame_flags & UNWCORE_FRAME_FILE_OFFSET)
		return false;
	if (!uwc_addresses_find_verdict(&walk->worker->cache, &pair)) {
		pair.verdict = is_about_to_link(walk->code, leaf->pc);
		uwc_addresses_add_verdict(&walk->worker->cache, &pair);
	}
	return pair.verdict;
}

/* Whether a rule leaves no room for a record. Go's tables name no register, though it makes one. */
static bool excludes_record(const struct uwc_address_info *info)
{
	const struct uwc_arch *arch = info->pc.arch;
	const struct uwc_rule *rule = info->rule;

	if (!rule || info->method == UNWCORE_METHOD_FP || rule->ra.where == UWC_UNDEFINED)
		return false;
	if (rule->cfa.where != UWC_IS_REG || rule->cfa.base != arch->sp)
		return false;
	if (returns_by_link(info) || rule->cfa.offset < 2 * arch->word_size)
		return true;
	for (uint32_t i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].reg == arch->fp)
			return false;
	return rule->slot_count > 0;
}

static bool lacks_record(struct uwc_walk *walk, const struct uwc_address_info *info)
{
	return excludes_record(info) || is_in_prologue(walk, info);
}

/* The calls in the function that `caller` called, and in those that it ends by jumping to. */
static size_t calls_below(struct uwc_code *code, const struct uwc_pc *caller,
			  struct call calls[MAX_CALLS])
{
	const struct uwc_reachable *reachable;
	struct uwc_pc at;
	struct uwc_insn insn;
	uint64_t swept = 0;
	uint16_t mode;
	size_t count = 0;

	if (!uwc_code_call_before(code, caller, 0, &insn) || insn.flags & UWC_INSN_INDIRECT)
		return 0;
	at = uwc_pc_at(caller, uwc_insn_target(caller->arch, &insn));
	mode = at.state;
	reachable = uwc_code_reachable(code, &at);
	for (uint32_t i = 0; reachable && i < reachable->range_count; i++) {
		at = uwc_pc_at(caller, reachable->ranges[i].start | mode);
		while (at.vaddr < reachable->ranges[i].end && count < MAX_CALLS &&
		       swept < MAX_SWEPT_BYTES && uwc_code_decode(code, &at, &insn)) {
			at.vaddr += insn.length;
			at.state = insn.next_state;
			swept += insn.length;
			if (insn.flow == UWC_FLOW_CALL)
				calls[count++] = (struct call){ at.vaddr | mode,
								insn.flags & UWC_INSN_INDIRECT };
		}
	}
	return count;
}

/* A call that fits between two frames, as the distance of its return pointer from `caller`. */
static int32_t find_skipped(struct uwc_walk *walk, const struct uwc_address_info *caller,
			    const struct uwc_address_info *callee)
{
	struct call calls[MAX_CALLS];
	size_t count = calls_below(walk->code, &caller->pc, calls);
	int32_t found = NOTHING_SKIPPED;

	for (size_t i = 0; i < count; i++) {
		struct uwc_pc site = uwc_pc_at(&caller->pc, calls[i].return_pointer);
		int64_t distance = (int64_t)(calls[i].return_pointer - caller->pc.vaddr);
		enum uwc_verdict verdict;

		if (distance <= INT32_MIN || distance > INT32_MAX)
			continue;
		site.is_return = true;
		verdict = uwc_code_check_call(walk->code, &site, &callee->pc);
		if (verdict == UWC_CALL_REACHES)
			return distance;
		/* Any function fits an indirect call, so there must be other proof of the gap. */
		if (verdict == UWC_CALL_POSSIBLE && calls[i].indirect && lacks_record(walk, callee))
			found = distance;
	}
	return found;
}

static bool infer_skipped(struct uwc_walk *walk, const struct uwc_address_info *caller,
			  const struct uwc_address_info *callee, struct uwc_address_info *skipped)
{
	struct uwc_call_verdict pair = { caller->key, callee->key, caller->serial,
					 callee->serial | UWC_ASK_SKIPPED, 0 };

	if (!uwc_addresses_find_verdict(&walk->worker->cache, &pair)) {
		pair.verdict = (uint32_t)find_skipped(walk, caller, callee);
		uwc_addresses_add_verdict(&walk->worker->cache, &pair);
	}
	return (int32_t)pair.verdict != NOTHING_SKIPPED &&
	       uwc_walk_find(walk, caller->addr + (int32_t)pair.verdict, true, skipped) &&
	       skipped->pc.module == caller->pc.module && !excludes_record(skipped);
}

/* On AArch64 perf samples the link register, for the very case of a leaf without a record. */
static bool caller_by_link(struct uwc_walk *walk, const struct uwc_address_info *leaf,
			   struct uwc_address_info *caller)
{
	const struct unwcore_sample *sample = walk->sample;
	uint8_t link = walk->arch->link;

	return link != UWC_NO_REG && sample->reg_mask & UWC_BIT(link) &&
	       (returns_by_link(leaf) || is_in_prologue(walk, leaf)) &&
	       uwc_walk_find(walk, sample->regs[link], true, caller) &&
	       (is_trampoline(caller) ||
		uwc_walk_check_call(walk, caller, leaf) >= UWC_CALL_UNKNOWN);
}

/* The kernel's code calls nothing outside itself, so only a handler returns there. */
static void notice_trampoline(struct uwc_address_info *info, const struct uwc_address_info *callee)
{
	uint32_t kind = uwc_module_identity(info->pc.module)->id.kind;

	if ((kind == UNWCORE_MODULE_VDSO || kind == UNWCORE_MODULE_SPECIAL) &&
	    info->pc.module != callee->pc.module)
		info->frame_flags =
			(info->frame_flags | UNWCORE_FRAME_SIGNAL) & ~UNWCORE_FRAME_RETURN_ADDRESS;
}

/* Appends the recorded caller of *frame, which becomes that caller. False at the end. */
static bool add_caller(struct uwc_walk *walk, uint64_t pointer, struct uwc_address_info *frame,
		       struct uwc_chain *chain)
{
	struct uwc_address_info caller;
	struct uwc_address_info skipped;
	enum uwc_verdict verdict;

	if (!uwc_walk_find(walk, pointer, true, &caller)) {
		chain->end = pointer ? UNWCORE_END_NO_MAPPING : UNWCORE_END_RECORDED;
		return false;
	}
	notice_trampoline(&caller, frame);
	verdict = is_trampoline(&caller) ? UWC_CALL_POSSIBLE
					 : uwc_walk_check_call(walk, &caller, frame);
	if (verdict < UWC_CALL_POSSIBLE || lacks_record(walk, frame)) {
		bool inferred = verdict != UWC_CALL_NONE && !is_trampoline(&caller) &&
				infer_skipped(walk, &caller, frame, &skipped);

		if (!inferred && (verdict != UWC_CALL_UNKNOWN || lacks_record(walk, frame))) {
			chain->end = UNWCORE_END_BAD_FRAME;
			return false;
		}
		if (inferred &&
		    !uwc_chain_add(chain, uwc_info_frame(&skipped, UNWCORE_METHOD_INFERRED)))
			return false;
	}
	*frame = caller;
	return uwc_chain_add(chain, uwc_info_frame(&caller, UNWCORE_METHOD_RECORDED));
}

static void add_callers(struct uwc_walk *walk, struct uwc_address_info frame,
			struct uwc_chain *chain)
{
	const struct unwcore_sample *sample = walk->sample;
	struct uwc_address_info caller;

	if (caller_by_link(walk, &frame, &caller)) {
		notice_trampoline(&caller, &frame);
		if (!uwc_chain_add(chain, uwc_info_frame(&caller, UNWCORE_METHOD_RECORDED)))
			return;
		frame = caller;
	}
	/* Beyond a trampoline, the interrupted function is in no record. */
	for (size_t i = 1;
	     i < sample->user_chain_count && !uwc_is_root(&frame) && !is_trampoline(&frame); i++)
		if (!add_caller(walk, sample->user_chain[i], &frame, chain))
			return;
	chain->end = uwc_is_root(&frame) ? UNWCORE_END_COMPLETE : UNWCORE_END_RECORDED;
}

void uwc_add_recorded_chain(struct uwc_walk *walk, struct uwc_chain *chain)
{
	uint64_t pointer = walk->sample->user_chain[0];
	struct uwc_address_info leaf;

	chain->end = UNWCORE_END_NO_MAPPING;
	if (!uwc_walk_find(walk, pointer, false, &leaf))
		uwc_chain_add(chain, (struct unwcore_frame){ .ip = pointer,
							     .vaddr = pointer,
							     .method = UNWCORE_METHOD_SAMPLE });
	else if (uwc_chain_add(chain, uwc_info_frame(&leaf, UNWCORE_METHOD_SAMPLE)))
		add_callers(walk, leaf, chain);
}
