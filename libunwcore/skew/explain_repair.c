/* SPDX-License-Identifier: MIT */
/* Describing a repair, for unwcore_explain(). */
#include <inttypes.h>
#include <stdio.h>

#include "skew/repair.h"
#include "walk/explain.h"

#define TEXT_PER_FRAME 40

/* The rule that is shown is the repaired one, so this also says what it replaces. */
static void explain_leaf(const struct uwc_skew_search *search, struct uwc_walk *walk, size_t frame,
			 uint64_t cfa)
{
	const struct uwc_arch *arch = walk->arch;
	const struct uwc_address_info *leaf = &search->leaf.last.info;
	struct uwc_frame_state state = { .regs = search->sampled };
	struct uwc_step_outcome repaired = { .caller.method = leaf->method };
	int64_t depth = (int64_t)(cfa - search->sampled.value[arch->sp]);
	bool has_cfa = cfa && depth == (int32_t)depth;
	uint64_t unrepaired = uwc_unrepaired_cfa(search);

	if (leaf->rule)
		memcpy(&repaired.rule, leaf->rule, uwc_rule_size(leaf->rule));
	else
		repaired.caller.method = UNWCORE_METHOD_SCAN;
	repaired.rule.cfa = uwc_is_reg(arch->sp, (int32_t)depth);
	repaired.rule.ra = uwc_at_cfa(-arch->call_push);
	uwc_explain_step(walk, frame, &state, leaf, has_cfa ? &repaired : NULL);
	if (has_cfa && unrepaired && unrepaired != cfa)
		uwc_explain(walk, frame, "repair",
			    "the rule is as repaired; unrepaired, it gives cfa = %#" PRIx64,
			    unrepaired);
	if (has_cfa && walk->sample->skew == UNWCORE_SKEW_AFTER && search->attempts == 1)
		uwc_explain(
			walk, frame, "repair",
			"%s: the registers are from just after the instruction, so cfa = %#" PRIx64,
			unwcore_repair_name(search->instruction.repair), cfa);
}

static void explain_candidate(const struct uwc_walk *walk, size_t frame, const char *role,
			      const struct uwc_candidate *candidate)
{
	const struct uwc_inner_frames *inner = &candidate->inner;
	char text[(UWC_MAX_INNER_FRAMES + 1) * TEXT_PER_FRAME];
	uint32_t permille =
		uwc_probability_of_both(candidate->probability + UWC_CERTAIN / 2000, 1000);
	size_t length = 0;

	for (size_t i = 1; i < inner->count; i++)
		length += snprintf(text + length, sizeof(text) - length, "%#" PRIx64 "%s, then ",
				   inner->frames[i].ip,
				   inner->frames[i].method == UNWCORE_METHOD_INFERRED ? " (gone)"
										      : "");
	if (candidate->caller)
		snprintf(text + length, sizeof(text) - length, "%#" PRIx64 " with sp %#" PRIx64,
			 candidate->caller->at.info.addr, uwc_live_sp(candidate->caller));
	else
		snprintf(text + length, sizeof(text) - length, "a caller beyond the dump");
	uwc_explain(walk, frame, "repair", "%s (%" PRIu32 ".%" PRIu32 "%%): returns to %s", role,
		    permille / 10, permille % 10, text);
}

void uwc_explain_repair(const struct uwc_skew_search *search, struct uwc_walk *walk, size_t leaf,
			uint64_t cfa)
{
	explain_leaf(search, walk, leaf, cfa);
	if (!search->best) {
		uwc_explain(walk, leaf, "repair",
			    "no path from the instruction leads to callers that check out");
		return;
	}
	explain_candidate(walk, leaf, "chosen", search->best);
	for (size_t i = 0; i < search->candidate_count; i++)
		if (&search->candidates[i] != search->best &&
		    search->candidates[i].probability >=
			    uwc_probability_of(uwc_weights->least_plausible))
			explain_candidate(walk, leaf, "rival", &search->candidates[i]);
}
