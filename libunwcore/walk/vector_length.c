/* SPDX-License-Identifier: MIT */
/*
 * Linux samples VG only from 6.1 on. Without it, a frame record alone is not enough to go on,
 * since GCC puts vectors above it and reckons the caller's frame from sp. But only one length puts
 * the caller's record where the caller's frame pointer says:
 *
 *     | the caller's record |  <- the saved fp, and the slot that the caller's rule has for fp
 *     | vectors             |
 *     | the frame's record  |  <- fp, and the slot that this frame's rule has for it
 */
#include "walk/vector_length.h"

#define MIN_VG 2
#define MAX_VG 32

/* NULL if the rule leaves fp alone. */
static const struct uwc_location *fp_slot(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	for (size_t i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].where != UWC_EXPR_OP && rule->slots[i].reg == arch->fp)
			return &rule->slots[i];
	return NULL;
}

/* Whether fp points at its own slot and the return address, in a step that has been taken. */
static bool has_record(const struct uwc_step_context *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_regs *regs = &step->callee->regs;
	const struct uwc_location *slot = fp_slot(arch, step->info->rule);
	struct uwc_rule_context context = { step->info->rule, &step->walk->stack, regs,
					    step->outcome->cfa };
	uint64_t fp, fp_at, ra_at;

	return slot && uwc_read_register(regs, arch->fp, &fp) &&
	       uwc_location_address(&context, *slot, &fp_at) && fp_at == fp &&
	       uwc_location_address(&context, step->info->rule->ra, &ra_at) &&
	       ra_at == fp + arch->word_size;
}

static bool try_first_rule(const struct uwc_step_context *step, enum uwc_caller_check check)
{
	memcpy(&step->outcome->rule, step->info->rule, uwc_rule_size(step->info->rule));
	return uwc_try_rule(step, UNWCORE_METHOD_FP, check);
}

/*
 * Where the place of the return address depends on VG, too large a one leads to an ancestor's. So
 * that has to be in a record, and follow a call of this very function.
 */
static bool finds_caller(const struct uwc_step_context *step)
{
	uint8_t where = step->info->rule->ra.where;

	if (where == UWC_IS_REG || where == UWC_AT_REG)
		return try_first_rule(step, UWC_CHECK_TARGET);
	return try_first_rule(step, UWC_CHECK_REACHES) && has_record(step);
}

static bool fits(const struct uwc_step_context *step, uint64_t vg)
{
	struct uwc_walk *walk = step->walk;
	struct uwc_frame_state callee = *step->callee;
	const struct uwc_frame_state *caller = &step->outcome->caller;
	struct uwc_address_info info;
	struct uwc_step_outcome outcome;
	const struct uwc_step_context own = { walk, &callee, step->info, step->outcome };
	const struct uwc_step_context next = { walk, caller, &info, &outcome };

	callee.regs.vg = vg;
	return finds_caller(&own) &&
	       uwc_walk_find(walk, caller->regs.value[walk->arch->pc], true, &info) && info.rule &&
	       try_first_rule(&next, UWC_CHECK_REACHES_OR_NEXT) && has_record(&next);
}

bool uwc_try_vector_lengths(const struct uwc_step_context *step)
{
	uint64_t least = 0;
	unsigned count = 0;

	for (uint64_t vg = MAX_VG; vg >= MIN_VG; vg -= MIN_VG) {
		if (fits(step, vg)) {
			least = vg;
			count++;
		}
	}
	if (!count || !fits(step, least))
		return false;
	/* Several fit a caller that has its CFA on fp, and so does not depend on any of them. */
	if (count > 1)
		step->outcome->caller.regs.vg = 0;
	return true;
}
