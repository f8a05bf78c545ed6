/* SPDX-License-Identifier: MIT */
/* What instructions do to their frame, and where they begin and end. */
#include "code/effects.h"

#include "base/array.h"
#include "code/context.h"

/* Decoding from an arbitrary byte falls into step with the instructions within this many. */
#define LEAD_IN_BYTES 32

bool uwc_code_unbound_effect(struct uwc_code *code, const struct uwc_pc *pc,
			     struct uwc_frame_effect *effect)
{
	const struct uwc_scanner *scanner = pc->arch->scanner;
	struct uwc_insn insn;

	if (scanner && scanner->quick_effect &&
	    scanner->quick_effect(uwc_byte_cache_peek(&code->bytes, pc->module, pc->vaddr), effect))
		return true;
	if (!uwc_code_decode(code, pc, &insn))
		return false;
	uwc_arch_frame_effect(pc->arch, &insn, effect);
	return true;
}

bool uwc_code_frame_effect(struct uwc_code *code, const struct uwc_pc *pc,
			   struct uwc_frame_effect *effect)
{
	if (!uwc_code_unbound_effect(code, pc, effect))
		return false;

	const struct uwc_binding *binding =
		effect->flags & UWC_INSN_INDIRECT && effect->target
			? uwc_code_binding(code, pc->module, effect->target)
			: NULL;

	if (binding && binding->target && !binding->ifunc) {
		effect->target = binding->target;
		effect->flags &= ~UWC_INSN_INDIRECT;
	}
	return true;
}

/*
 * The instruction with the byte before a pc in it, by decoding from earlier. Returns where it ends,
 * or 0 if that byte is in none.
 */
static uint64_t find_insn_before(struct uwc_code *code, const struct uwc_pc *pc,
				 struct uwc_frame_effect *effect)
{
	struct uwc_pc at = uwc_pc_at(pc, pc->vaddr - UWC_MIN(pc->vaddr, LEAD_IN_BYTES));
	bool is_code = false;

	while (at.vaddr < pc->vaddr) {
		is_code = uwc_code_unbound_effect(code, &at, effect);
		at.vaddr += is_code ? effect->length : at.arch->code_align;
	}
	return is_code ? at.vaddr : 0;
}

bool uwc_code_starts_insn(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_frame_effect effect;

	return find_insn_before(code, pc, &effect) <= pc->vaddr;
}

bool uwc_code_ends_call(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_memo_key key = uwc_question_key(UWC_ASK_ENDS_CALL, pc->module, pc->vaddr);
	const bool *known = uwc_memo_find(&code->memo, key);
	struct uwc_frame_effect effect = { 0 };

	if (known)
		return *known;

	bool ends_call =
		find_insn_before(code, pc, &effect) == pc->vaddr && effect.flow == UWC_FLOW_CALL;
	bool *kept = uwc_memo_add(&code->memo, key, sizeof(*kept));

	if (kept)
		*kept = ends_call;
	return ends_call;
}
