/* SPDX-License-Identifier: MIT */
/*
 * The full step tries the first rule, the other candidates that the code gives, frames of a fixed
 * layout, and last a scan of the dump. The less a method can be trusted, the more its caller has to
 * prove.
 */
#include "walk/full_step.h"

#include "code/code.h"
#include "walk/address_cache.h"

/* A synthetic return address is at most one instruction into its function. */
#define MAX_SYNTHETIC_OFFSET 4
#define MAX_SCANNED_BYTES 8192
/* Bounds on the frames of the vdso. */
#define MAX_KERNEL_FRAME_BYTES 192
#define MAX_BYTES_ABOVE_LINK 48
/* A frame pointer further than this above sp is taken for data. */
#define MAX_FRAME_BYTES (1 << 20)
/* The kernel's frame for a handler, without any vector state and with the largest. */
#define MIN_SIGNAL_FRAME_BYTES 512
#define MAX_SIGNAL_FRAME_BYTES (128 * 1024)

/* What a caller has to show. */
enum caller_check {
	CHECK_MAPPED,
	CHECK_CALL,	/* it follows a call */
	CHECK_TARGET,	/* nothing says that the call goes elsewhere */
	CHECK_INDIRECT, /* the call is seen to be indirect, and the caller's own call leads to it */
	/* The call leads here; or it may, and the caller's own step checks out. */
	CHECK_REACHES_OR_NEXT,
	CHECK_REACHES,	       /* the call leads here */
	CHECK_REACHES_AND_NEXT /* and the caller's own step checks out */
};

struct full_step {
	struct uwc_walk *walk;
	const struct uwc_frame_state *callee;
	const struct uwc_address_info *info;
	struct uwc_step_outcome *outcome;
};

static uint32_t kind_of(const struct uwc_pc *pc)
{
	return uwc_module_identity(pc->module)->id.kind;
}

static void choose_by_code(struct uwc_code *code, const struct uwc_pc *pc,
			   struct uwc_first_rule *choice)
{
	struct uwc_candidate_rule candidate;

	choice->has_rule =
		uwc_code_best_rule(code, pc, &candidate) && candidate.trust == UWC_TRUST_SURE;
	if (!choice->has_rule)
		return;
	memcpy(&choice->row.rule, &candidate.rule, uwc_rule_size(&candidate.rule));
	choice->row.method = UNWCORE_METHOD_CODE;
	choice->row.function.start = candidate.function;
	if (uwc_code_delivers_exception(code, pc, &candidate.rule))
		choice->row.rule.flags |= UWC_RULE_OVERWRITTEN;
}

/*
 * Where tables cover prologues, all that a leaf's table may lack is its epilogues, and a compiler
 * describes all of a function's or none. A frame that is neither on sp nor a frame record is
 * written by hand.
 */
static bool needs_no_correction(const struct uwc_pc *pc, const struct uwc_row *row)
{
	const struct uwc_arch *arch = pc->arch;
	struct uwc_location cfa = row->rule.cfa;

	return arch->idioms.tables_cover_prologues && !pc->is_return && row->has_epilogue &&
	       (cfa.base == arch->sp ||
		(cfa.base == arch->fp && cfa.offset == 2 * arch->word_size));
}

void uwc_choose_first_rule(struct uwc_code *code, const struct uwc_pc *pc,
			   struct uwc_first_rule *choice)
{
	struct uwc_row *row = &choice->row;
	bool by_cfi = choice->has_rule && row->method == UNWCORE_METHOD_CFI;
	bool may_be_synthetic =
		pc->is_return && pc->vaddr - row->function.start <= MAX_SYNTHETIC_OFFSET;

	if (!by_cfi)
		choice->checks = UWC_ADDRESS_CHECK_TARGET;
	else if (!pc->is_return || choice->frame_flags & UNWCORE_FRAME_UNVERIFIED)
		choice->checks = UWC_ADDRESS_CHECK_CALL;

	if (kind_of(pc) == UNWCORE_MODULE_JIT) {
		/* A leaf may be in its prologue, which only the full step can tell. */
		if (!by_cfi) {
			choice->checks = UWC_ADDRESS_CHECK_CALL;
			choice->has_rule =
				pc->is_return &&
				uwc_arch_frame_record(pc->arch, 0, pc->state, &row->rule);
			row->method = UNWCORE_METHOD_FP;
		}
	} else if (choice->frame_flags & UNWCORE_FRAME_FILE_OFFSET) {
		return;
	} else if (!choice->has_rule) {
		choose_by_code(code, pc, choice);
	} else if (uwc_code_delivers_exception(code, pc, &row->rule)) {
		row->rule.flags |= UWC_RULE_OVERWRITTEN;
	} else if (((!by_cfi || may_be_synthetic) &&
		    uwc_code_signal_or_root_rule(code, pc, &row->rule)) ||
		   (!needs_no_correction(pc, row) && uwc_code_correct_rule(code, pc, &row->rule))) {
		row->method = UNWCORE_METHOD_CODE;
	} else if (by_cfi && uwc_code_link_is_overwritten(code, pc, &row->rule)) {
		choice->has_rule = false;
	}
}

static enum caller_check first_rule_check(const struct uwc_address_info *info)
{
	if (info->traits & UWC_ADDRESS_CHECK_TARGET)
		return CHECK_TARGET;
	return info->traits & UWC_ADDRESS_CHECK_CALL ? CHECK_CALL : CHECK_MAPPED;
}

static bool try_rule(const struct full_step *step, uint16_t method, enum caller_check check);

/* Whether the first rule of a caller that is in doubt gives a caller in turn. */
static bool next_step_passes(const struct full_step *step, const struct uwc_address_info *caller,
			     enum caller_check check)
{
	struct uwc_step_outcome outcome;
	struct full_step next = { step->walk, &step->outcome->caller, caller, &outcome };

	if (!caller->rule)
		return check == CHECK_TARGET;
	memcpy(&outcome.rule, caller->rule, uwc_rule_size(caller->rule));
	return try_rule(&next, caller->method, check) ||
	       (check == CHECK_TARGET &&
		(outcome.end == UNWCORE_END_COMPLETE || outcome.end == UNWCORE_END_TRUNCATED));
}

static bool passes(const struct full_step *step, const struct uwc_address_info *caller,
		   enum caller_check check)
{
	enum uwc_verdict verdict;

	if (check == CHECK_MAPPED)
		return true;
	if (caller->frame_flags & UNWCORE_FRAME_SIGNAL)
		return check <= CHECK_TARGET || (check == CHECK_REACHES_OR_NEXT &&
						 next_step_passes(step, caller, CHECK_TARGET));
	if (check == CHECK_CALL)
		return caller->frame_flags & UNWCORE_FRAME_FILE_OFFSET ||
		       uwc_code_follows_call(step->walk->code, &caller->pc) != UWC_CALL_NONE;
	verdict = uwc_walk_check_call(step->walk, caller, step->info);
	switch (check) {
	case CHECK_TARGET:
		return verdict >= UWC_CALL_UNKNOWN;
	case CHECK_INDIRECT:
		return verdict == UWC_CALL_POSSIBLE &&
		       next_step_passes(step, caller, CHECK_REACHES);
	case CHECK_REACHES_OR_NEXT:
		return verdict == UWC_CALL_REACHES ||
		       (verdict >= UWC_CALL_UNKNOWN &&
			next_step_passes(step, caller, CHECK_TARGET));
	default:
		return verdict == UWC_CALL_REACHES &&
		       (check == CHECK_REACHES || next_step_passes(step, caller, CHECK_TARGET));
	}
}

/* Tries the outcome's rule. Without a caller, sets the end that this rule alone would give. */
static bool try_rule(const struct full_step *step, uint16_t method, enum caller_check check)
{
	static const uint8_t ends[] = {
		[UWC_STEP_OK] = UNWCORE_END_BAD_FRAME,
		[UWC_STEP_ROOT] = UNWCORE_END_COMPLETE,
		[UWC_STEP_BEYOND] = UNWCORE_END_TRUNCATED,
		[UWC_STEP_NO_REGISTER] = UNWCORE_END_NO_REGISTER,
		[UWC_STEP_BAD] = UNWCORE_END_BAD_FRAME,
	};
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_frame_state *callee = step->callee;
	struct uwc_step_outcome *outcome = step->outcome;
	struct uwc_frame_state *caller = &outcome->caller;
	struct uwc_address_info found;
	enum uwc_step result = uwc_rule_apply(&outcome->rule, arch, &step->walk->stack,
					      &callee->regs, &caller->regs, &outcome->cfa);

	outcome->end = ends[result];
	if (result != UWC_STEP_OK)
		return false;
	caller->method = method;
	caller->is_return = !(outcome->rule.flags & UWC_RULE_SIGNAL);
	if (caller->is_return &&
	    caller->regs.value[arch->sp] < callee->regs.value[arch->sp] + callee->is_return)
		return false;
	if (!uwc_walk_find(step->walk, caller->regs.value[arch->pc], caller->is_return, &found)) {
		outcome->end = UNWCORE_END_NO_MAPPING;
		return false;
	}
	return !caller->is_return || passes(step, &found, check);
}

static uint64_t sp_of(const struct full_step *step)
{
	return step->callee->regs.value[step->walk->arch->sp];
}

/* Start-up code that jumps to a function clears the link register, which that function saves. */
static bool found_cleared_link(const struct full_step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_regs *caller = &step->outcome->caller.regs;

	return arch->link != UWC_NO_REG && step->outcome->end == UNWCORE_END_NO_MAPPING &&
	       caller->value[arch->pc] == 0 && caller->known & UWC_BIT(arch->fp) &&
	       caller->value[arch->fp] == 0 && step->callee->is_return && step->info->function;
}

/* Whether a failure of the outcome's rule is the chain's true end, if the rule is right. */
static bool is_true_end(const struct full_step *step)
{
	struct uwc_step_outcome *outcome = step->outcome;

	if (found_cleared_link(step))
		outcome->end = UNWCORE_END_COMPLETE;
	return outcome->end == UNWCORE_END_COMPLETE ||
	       (outcome->end == UNWCORE_END_TRUNCATED &&
		(!outcome->cfa || outcome->cfa - sp_of(step) < MAX_FRAME_BYTES ||
		 (outcome->rule.cfa.base == step->walk->arch->sp ||
		  step->info->method == UNWCORE_METHOD_CFI)));
}

/* Whether a function has left its frame record behind on the stack that it switched from. */
static bool has_switched_stacks(const struct full_step *step)
{
	const struct uwc_step_outcome *outcome = step->outcome;

	return step->callee->is_return && outcome->cfa && outcome->rule.cfa.where == UWC_IS_REG &&
	       outcome->rule.cfa.base == step->walk->arch->fp &&
	       outcome->cfa - sp_of(step) >= MAX_FRAME_BYTES;
}

/* Keeps the first reason that a failed method gives for the end of a chain. */
static void keep_first_end(const struct full_step *step, struct uwc_step_outcome *first)
{
	if (first->end == UNWCORE_END_NO_RULE) {
		first->end = step->outcome->end;
		first->cfa = step->outcome->cfa;
	}
}

static bool try_code_rules(const struct full_step *step, struct uwc_step_outcome *failure)
{
	struct uwc_candidate_rule candidate;

	for (unsigned choice = 0;
	     uwc_code_candidate_rule(step->walk->code, &step->info->pc, choice, &candidate);
	     choice++) {
		bool sure = candidate.trust == UWC_TRUST_SURE;

		memcpy(&step->outcome->rule, &candidate.rule, uwc_rule_size(&candidate.rule));
		if (try_rule(step, UNWCORE_METHOD_CODE,
			     sure ? CHECK_TARGET : CHECK_REACHES_OR_NEXT))
			return true;
		if (step->outcome->end == UNWCORE_END_COMPLETE)
			failure->end = UNWCORE_END_NO_RULE;
		if (candidate.trust != UWC_TRUST_GUESS && is_true_end(step))
			keep_first_end(step, failure);
		else if (sure && candidate.function && has_switched_stacks(step))
			failure->end = UNWCORE_END_OTHER_STACK;
	}
	return false;
}

static bool try_frame_records(const struct full_step *step, enum caller_check check,
			      struct uwc_step_outcome *failure)
{
	const struct uwc_arch *arch = step->walk->arch;
	uint16_t mode = uwc_code_mode(step->walk->code, &step->info->pc);
	struct uwc_rule *rule = &step->outcome->rule;

	for (unsigned choice = 0; uwc_arch_frame_record(arch, choice, mode, rule); choice++) {
		if (try_rule(step, UNWCORE_METHOD_FP, check))
			return true;
		if (step->outcome->end == UNWCORE_END_TRUNCATED && step->outcome->cfa &&
		    is_true_end(step))
			keep_first_end(step, failure);
	}
	return false;
}

/* The rule at a function's first instruction, once `pushed` bytes are on the stack. */
static void set_entry_rule(const struct full_step *step, int32_t pushed)
{
	const struct uwc_arch *arch = step->walk->arch;

	uwc_rule_init(&step->outcome->rule, uwc_is_reg(arch->sp, pushed + arch->call_push),
		      arch->call_push ? uwc_at_cfa(-arch->call_push) : uwc_is_reg(arch->link, 0));
}

/* Between the push of fp and its change, fp and the top of the stack are equal. */
static bool try_half_built_record(const struct full_step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_regs *regs = &step->callee->regs;
	uint64_t top;

	if (step->callee->is_return || !arch->idioms.fp_gives_cfa ||
	    !(regs->known & UWC_BIT(arch->fp)) ||
	    !uwc_stack_word(&step->walk->stack, sp_of(step), &top) || top != regs->value[arch->fp])
		return false;
	set_entry_rule(step, arch->word_size);
	return try_rule(step, UNWCORE_METHOD_FP, CHECK_CALL);
}

/* The JIT's own list says where a function starts, and there it has no frame yet. */
static bool try_function_start(const struct full_step *step)
{
	if (step->callee->is_return || step->info->function != step->info->pc.vaddr)
		return false;
	set_entry_rule(step, 0);
	return try_rule(step, UNWCORE_METHOD_FP, CHECK_CALL);
}

static bool try_signal_frames(const struct full_step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	struct uwc_step_outcome *outcome = step->outcome;

	for (unsigned choice = 0; arch->signal_layout(choice, &outcome->rule); choice++)
		if (try_rule(step, UNWCORE_METHOD_CODE, CHECK_MAPPED) &&
		    outcome->caller.regs.value[arch->sp] - sp_of(step) - MIN_SIGNAL_FRAME_BYTES <
			    MAX_SIGNAL_FRAME_BYTES)
			return true;
	return false;
}

/* Tries each CFA up to a limit with the outcome's rule, whose other parts stay as they are. */
static bool slide_cfa(const struct full_step *step, int32_t lowest, int32_t highest,
		      enum caller_check check)
{
	struct uwc_rule *rule = &step->outcome->rule;

	for (rule->cfa.offset = lowest; rule->cfa.offset <= highest;
	     rule->cfa.offset += step->walk->arch->word_size) {
		if (try_rule(step, UNWCORE_METHOD_SCAN, check))
			return true;
		if (step->outcome->end == UNWCORE_END_TRUNCATED)
			break;
	}
	return false;
}

/* The kernel's own code, without its bytes: a trampoline, or a function called by pointer. */
static bool try_missing_vdso(const struct full_step *step, struct uwc_step_outcome *failure)
{
	const struct uwc_arch *arch = step->walk->arch;
	struct uwc_rule *rule = &step->outcome->rule;
	bool has_link = arch->link != UWC_NO_REG;

	if (try_signal_frames(step) || try_frame_records(step, CHECK_INDIRECT, failure))
		return true;
	set_entry_rule(step, 0);
	if (has_link && slide_cfa(step, 0, MAX_KERNEL_FRAME_BYTES, CHECK_INDIRECT))
		return true;
	for (int32_t above = 0; above <= (has_link ? MAX_BYTES_ABOVE_LINK : 0);
	     above += arch->word_size) {
		rule->ra = uwc_at_cfa(-arch->word_size - above);
		if (slide_cfa(step, -rule->ra.offset, MAX_KERNEL_FRAME_BYTES, CHECK_INDIRECT))
			return true;
	}
	return false;
}

/* A rule for the scan to move up the stack. Registers are where the first rule says, or unknown. */
static void set_scan_rule(const struct full_step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_rule *first = step->info->rule;
	struct uwc_rule *rule = &step->outcome->rule;

	uwc_rule_init(rule, uwc_is_reg(arch->sp, 0), uwc_at_cfa(-arch->word_size));
	if (first && first->ra.where == UWC_AT_CFA) {
		rule->ra = first->ra;
		for (size_t i = 0; i < first->slot_count; i++)
			if (first->slots[i].where == UWC_AT_CFA)
				uwc_rule_restore(rule, first->slots[i].reg, first->slots[i]);
		return;
	}
	for (uint8_t reg = 0; reg < arch->reg_count; reg++)
		if (arch->callee_saved & UWC_BIT(reg) && reg != arch->sp)
			uwc_rule_restore(rule, reg,
					 (struct uwc_location){ .where = UWC_UNDEFINED });
}

/* Looks for the address after a call to this very function. */
static bool try_scan(const struct full_step *step)
{
	const struct uwc_location *ra = &step->outcome->rule.ra;

	/* With no frame, it has had nowhere to save a register, so none has changed. */
	set_entry_rule(step, 0);
	if (!step->callee->is_return && try_rule(step, UNWCORE_METHOD_SCAN, CHECK_REACHES_AND_NEXT))
		return true;
	set_scan_rule(step);
	return ra->offset > -MAX_SCANNED_BYTES &&
	       slide_cfa(step, -ra->offset, MAX_SCANNED_BYTES, CHECK_REACHES_AND_NEXT);
}

/* The frame's saved registers are lost, but it keeps a copy of its own return address. */
static bool try_overwritten(const struct full_step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_rule *first = step->info->rule;
	struct uwc_step_outcome *outcome = step->outcome;
	struct uwc_rule *rule = &outcome->rule;
	int32_t frame_bytes;

	memcpy(rule, first, uwc_rule_size(first));
	for (size_t i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].where == UWC_AT_CFA)
			rule->slots[i].where = UWC_UNDEFINED;
	if (try_rule(step, step->info->method, CHECK_REACHES))
		return true;
	if (outcome->end == UNWCORE_END_TRUNCATED)
		return false;
	frame_bytes = (int32_t)UWC_MIN(outcome->cfa - sp_of(step), MAX_SCANNED_BYTES);
	for (int32_t offset = -frame_bytes; offset < 0; offset += arch->word_size) {
		rule->ra = uwc_at_cfa(offset);
		if (try_rule(step, UNWCORE_METHOD_SCAN, CHECK_REACHES))
			return true;
	}
	outcome->end = UNWCORE_END_BAD_FRAME;
	return false;
}

static bool try_other_methods(const struct full_step *step, struct uwc_step_outcome *failure)
{
	const struct uwc_address_info *info = step->info;
	uint32_t kind = kind_of(&info->pc);
	bool has_table = info->rule && info->method != UNWCORE_METHOD_CODE;

	if (kind == UNWCORE_MODULE_JIT)
		return try_function_start(step) || try_half_built_record(step) ||
		       try_frame_records(step, CHECK_CALL, failure);
	/* In a missing file, fp may belong to any ancestor, and frames would be lost in silence. */
	if (info->frame_flags & UNWCORE_FRAME_FILE_OFFSET)
		return kind != UNWCORE_MODULE_FILE && try_missing_vdso(step, failure);
	if (try_code_rules(step, failure))
		return true;
	if (failure->end == UNWCORE_END_COMPLETE || failure->end == UNWCORE_END_TRUNCATED)
		return false;
	if (try_frame_records(step, has_table ? CHECK_REACHES : CHECK_REACHES_OR_NEXT, failure))
		return true;
	/* Also where the CFA is in a register that was lost, or in the red zone below the dump. */
	return (info->rule ? !failure->cfa : failure->end == UNWCORE_END_NO_RULE) && try_scan(step);
}

bool uwc_full_step(struct uwc_walk *walk, const struct uwc_frame_state *callee,
		   const struct uwc_address_info *info, struct uwc_step_outcome *outcome)
{
	const struct full_step step = { walk, callee, info, outcome };
	bool missing = info->frame_flags & UNWCORE_FRAME_FILE_OFFSET &&
		       kind_of(&info->pc) != UNWCORE_MODULE_JIT;
	struct uwc_step_outcome failure;

	failure.end = missing ? UNWCORE_END_NO_BINARY : UNWCORE_END_NO_RULE;
	failure.cfa = 0;
	if (info->rule && info->rule->flags & UWC_RULE_OVERWRITTEN)
		return try_overwritten(&step);
	if (info->rule) {
		memcpy(&outcome->rule, info->rule, uwc_rule_size(info->rule));
		if (try_rule(&step, info->method, first_rule_check(info)))
			return true;
		if (!is_true_end(&step)) {
			if (outcome->end == UNWCORE_END_TRUNCATED)
				outcome->end = UNWCORE_END_BAD_FRAME;
		} else if (info->pc.state_known || outcome->end == UNWCORE_END_COMPLETE) {
			return false;
		}
		failure.end = outcome->end;
		failure.cfa = outcome->cfa;
	}
	if (try_other_methods(&step, &failure))
		return true;
	outcome->end = failure.end;
	outcome->cfa = failure.cfa;
	return false;
}
