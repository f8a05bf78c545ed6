/* SPDX-License-Identifier: MIT */
/* Single steps up the stack, from registers that the search supposes. */
#include "skew/repair.h"
#include "walk/address_cache.h"
#include "walk/full_step.h"

/* Words that a prologue may push before the frame pointer. */
#define MAX_SAVED_WORDS 8
#define MAX_FRAME_RECORDS 8
#define MAX_FRAME_BYTES (1 << 23)

static enum uwc_step leave_without_rule(struct uwc_walk *walk, const struct uwc_address_info *info,
					struct uwc_frame_state *state, uint64_t *cfa)
{
	struct uwc_step_outcome outcome;
	bool has_caller = uwc_full_step(walk, state, info, &outcome);

	*cfa = outcome.cfa;
	if (has_caller) {
		*state = outcome.caller;
		return UWC_STEP_OK;
	}
	return outcome.end == UNWCORE_END_COMPLETE    ? UWC_STEP_ROOT
	       : outcome.end == UNWCORE_END_TRUNCATED ? UWC_STEP_BEYOND
	       : outcome.end == UNWCORE_END_NO_BINARY ? UWC_STEP_NO_REGISTER
						      : UWC_STEP_BAD;
}

enum uwc_step uwc_leave_frame(struct uwc_walk *walk, const struct uwc_address_info *info,
			      struct uwc_frame_state *state, uint64_t *cfa)
{
	uint64_t sp = state->regs.value[walk->arch->sp];
	struct uwc_regs caller;
	enum uwc_step step;

	if (!info->rule || info->rule->flags & UWC_RULE_OVERWRITTEN ||
	    info->traits & UWC_ADDRESS_CHECK_RECORD)
		return leave_without_rule(walk, info, state, cfa);
	step = uwc_rule_apply(info->rule, walk->arch, &walk->stack, &state->regs, &caller, cfa);
	state->is_return = !(info->rule->flags & UWC_RULE_SIGNAL);
	/* A register that holds no frame pointer gives a CFA anywhere. */
	if (*cfa && step != UWC_STEP_ROOT && state->is_return && *cfa - sp - 1 >= MAX_FRAME_BYTES)
		return UWC_STEP_BAD;
	if (step == UWC_STEP_OK)
		state->regs = caller;
	state->method = info->method;
	return step;
}

uint64_t uwc_rule_bases(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	bool has_base = rule && rule->cfa.where != UWC_IS_EXPR && rule->cfa.base < UWC_MAX_REGS &&
			rule->cfa.base != arch->sp;

	uint64_t bases = has_base ? UWC_BIT(rule->cfa.base) : 0;

	/* Any caller's rule may need the frame pointer, so that counts until it has been saved. */
	for (size_t i = 0; rule && i < rule->slot_count; i++)
		if (rule->slots[i].reg == arch->fp && rule->slots[i].where == UWC_AT_CFA)
			return bases;
	return bases | UWC_BIT(arch->fp);
}

struct uwc_path_start uwc_path_start_of(const struct uwc_skew_search *search,
					const struct uwc_inner_frames *inner,
					const struct uwc_skid_distribution *skid)
{
	const struct uwc_address_info *info = &inner->last.info;

	return (struct uwc_path_start){ .pc = info->pc,
					.skid = skid,
					.bases = uwc_rule_bases(search->walk.arch, info->rule),
					.has_goal = search->dump_ip,
					.goal = search->dump_ip - uwc_runtime_addr(info, 0) };
}

void uwc_follow_from(struct uwc_skew_search *search, const struct uwc_inner_frames *inner,
		     const struct uwc_skid_distribution *skid, int32_t pops,
		     struct uwc_paths *paths)
{
	struct uwc_path_start start = uwc_path_start_of(search, inner, skid);

	start.depth = -pops;
	search->work += uwc_paths_find(search->walk.code, &start, paths);
}

enum uwc_step uwc_leave_from_endpoint(struct uwc_walk *walk, const struct uwc_address_info *start,
				      const struct uwc_paths *paths, struct uwc_stack_change change,
				      struct uwc_frame_state *state, uint64_t *cfa)
{
	uint64_t *pc = &state->regs.value[walk->arch->pc];

	*cfa = 0;
	while (change.breaks_rule) {
		struct uwc_address_info info;
		enum uwc_step step = uwc_walk_find(walk, *pc, state->is_return, &info)
					     ? uwc_leave_frame(walk, &info, state, cfa)
					     : UWC_STEP_BAD;

		if (!change.call)
			return step;
		if (step != UWC_STEP_OK ||
		    *pc != uwc_runtime_addr(start, paths->calls[change.call].return_vaddr))
			return UWC_STEP_BAD;
		change = paths->calls[change.call].before;
	}
	*pc = start->addr;
	state->is_return = start->pc.is_return;
	state->regs.value[walk->arch->sp] += (uint64_t)(int64_t)change.depth;
	return uwc_leave_frame(walk, start, state, cfa);
}

bool uwc_is_frame_record(struct uwc_walk *walk, uint64_t fp, uint64_t sp)
{
	uint64_t return_address;

	if (fp - sp >= MAX_FRAME_BYTES)
		return false;
	return !uwc_stack_word(&walk->stack, fp + walk->arch->word_size, &return_address) ||
	       uwc_space_find(walk->space, return_address);
}

void uwc_pop_frame_records(struct uwc_walk *walk, struct uwc_regs *regs)
{
	uint64_t *fp = &regs->value[walk->arch->fp];

	for (unsigned i = 0; i < MAX_FRAME_RECORDS && *fp < regs->value[walk->arch->sp]; i++)
		if (!uwc_stack_word(&walk->stack, *fp, fp))
			break;
}

void uwc_recover_fp(struct uwc_walk *walk, struct uwc_regs *regs)
{
	const struct uwc_arch *arch = walk->arch;
	uint64_t sp = regs->value[arch->sp];
	uint64_t slot = sp - arch->call_push;
	uint64_t fp;

	uwc_pop_frame_records(walk, regs);
	fp = regs->known & UWC_BIT(arch->fp) ? regs->value[arch->fp] : 0;
	for (unsigned i = 0; !uwc_is_frame_record(walk, fp, sp); i++) {
		slot -= arch->word_size;
		if (i == MAX_SAVED_WORDS || !uwc_stack_word(&walk->stack, slot, &fp))
			return;
	}
	regs->value[arch->fp] = fp;
	regs->known |= UWC_BIT(arch->fp);
}
