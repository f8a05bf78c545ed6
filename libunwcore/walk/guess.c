/* SPDX-License-Identifier: MIT */
/*
 * The careful step: the first rule, rival readings of the code, frames of a fixed layout, and last
 * a search of the dump. The less a method can be trusted, the more its caller has to prove.
 */
#include "walk/guess.h"

#include "code/link.h"
#include "walk/sites.h"

/* A planted return address is at most one instruction into its function. */
#define MAX_PLANTED_OFFSET 4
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
enum proof {
	PROOF_MAPPED,
	PROOF_CALL,    /* it follows a call */
	PROOF_TARGET,  /* nothing says that the call goes elsewhere */
	PROOF_POINTER, /* the call is seen to be indirect, and the caller's own call leads to it */
	PROOF_GOES_ON, /* the call leads here; or it may, and the caller's own step checks out */
	PROOF_LEADS,   /* the call leads here */
	PROOF_LEADS_ON /* and the caller's own step checks out */
};

struct step {
	struct uwc_walk *walk;
	const struct uwc_state *callee;
	const struct uwc_spot *spot;
	struct uwc_outcome *outcome;
};

static uint32_t kind_of(const struct uwc_place *place)
{
	return uwc_module_identity(place->module)->id.kind;
}

static void choose_by_code(struct uwc_code *code, const struct uwc_place *place,
			   struct uwc_choice *choice)
{
	struct uwc_reading reading;

	choice->has_rule =
		uwc_code_first_reading(code, place, &reading) && reading.trust == UWC_TRUST_SURE;
	if (!choice->has_rule)
		return;
	memcpy(&choice->row.rule, &reading.rule, uwc_rule_size(&reading.rule));
	choice->row.method = UNWCORE_METHOD_CODE;
	choice->row.function.start = reading.function;
	if (uwc_code_delivers_exception(code, place, &reading.rule))
		choice->row.rule.flags |= UWC_RULE_OVERWRITTEN;
}

/*
 * Where calls push, all that a leaf's table may lack is its epilogues, and a compiler describes all
 * of a function's or none. A frame that is neither on sp nor a frame record is written by hand.
 */
static bool needs_no_amending(const struct uwc_place *place, const struct uwc_row *row)
{
	const struct uwc_arch *arch = place->arch;
	struct uwc_location cfa = row->rule.cfa;

	return arch->call_push && !place->is_return && row->has_epilogue &&
	       (cfa.base == arch->sp ||
		(cfa.base == arch->fp && cfa.offset == 2 * arch->word_size));
}

void uwc_choose_rule(struct uwc_code *code, const struct uwc_place *place,
		     struct uwc_choice *choice)
{
	struct uwc_row *row = &choice->row;
	bool by_cfi = choice->has_rule && row->method == UNWCORE_METHOD_CFI;
	bool may_be_planted =
		place->is_return && place->vaddr - row->function.start <= MAX_PLANTED_OFFSET;

	if (!by_cfi)
		choice->checks = UWC_SITE_CHECK_TARGET;
	else if (!place->is_return || choice->frame_flags & UNWCORE_FRAME_UNVERIFIED)
		choice->checks = UWC_SITE_CHECK_CALL;

	if (kind_of(place) == UNWCORE_MODULE_JIT) {
		/* A leaf may be in its prologue, which only the careful step can tell. */
		if (!by_cfi) {
			choice->checks = UWC_SITE_CHECK_CALL;
			choice->has_rule = place->is_return &&
					   place->arch->frame_layout(0, place->state, &row->rule);
			row->method = UNWCORE_METHOD_FP;
		}
	} else if (choice->frame_flags & UNWCORE_FRAME_FILE_OFFSET) {
		return;
	} else if (!choice->has_rule) {
		choose_by_code(code, place, choice);
	} else if (uwc_code_delivers_exception(code, place, &row->rule)) {
		row->rule.flags |= UWC_RULE_OVERWRITTEN;
	} else if (((!by_cfi || may_be_planted) && uwc_code_fixed_rule(code, place, &row->rule)) ||
		   (!needs_no_amending(place, row) && uwc_code_amend(code, place, &row->rule))) {
		row->method = UNWCORE_METHOD_CODE;
	} else if (by_cfi && uwc_code_has_lost_link(code, place, &row->rule)) {
		choice->has_rule = false;
	}
}

static enum proof proof_of(const struct uwc_spot *spot)
{
	if (spot->traits & UWC_SITE_CHECK_TARGET)
		return PROOF_TARGET;
	return spot->traits & UWC_SITE_CHECK_CALL ? PROOF_CALL : PROOF_MAPPED;
}

static bool try_rule(const struct step *step, uint16_t method, enum proof proof);

/* Whether the first rule of a caller that is in doubt gives a caller in turn. */
static bool goes_on(const struct step *step, const struct uwc_spot *caller, enum proof proof)
{
	struct uwc_outcome outcome;
	struct step next = { step->walk, &step->outcome->caller, caller, &outcome };

	if (!caller->rule)
		return proof == PROOF_TARGET;
	memcpy(&outcome.rule, caller->rule, uwc_rule_size(caller->rule));
	return try_rule(&next, caller->method, proof) ||
	       (proof == PROOF_TARGET &&
		(outcome.end == UNWCORE_END_COMPLETE || outcome.end == UNWCORE_END_TRUNCATED));
}

static bool proves(const struct step *step, const struct uwc_spot *caller, enum proof proof)
{
	enum uwc_verdict verdict;

	if (proof == PROOF_MAPPED)
		return true;
	if (caller->frame_flags & UNWCORE_FRAME_SIGNAL)
		return proof <= PROOF_TARGET ||
		       (proof == PROOF_GOES_ON && goes_on(step, caller, PROOF_TARGET));
	if (proof == PROOF_CALL)
		return caller->frame_flags & UNWCORE_FRAME_FILE_OFFSET ||
		       uwc_code_follows_call(step->walk->code, &caller->place) != UWC_CALL_NONE;
	verdict = uwc_walk_check(step->walk, caller, step->spot);
	switch (proof) {
	case PROOF_TARGET:
		return verdict >= UWC_CALL_UNSEEN;
	case PROOF_POINTER:
		return verdict == UWC_CALL_POSSIBLE && goes_on(step, caller, PROOF_LEADS);
	case PROOF_GOES_ON:
		return verdict == UWC_CALL_LEADS ||
		       (verdict >= UWC_CALL_UNSEEN && goes_on(step, caller, PROOF_TARGET));
	default:
		return verdict == UWC_CALL_LEADS &&
		       (proof == PROOF_LEADS || goes_on(step, caller, PROOF_TARGET));
	}
}

/* Tries the outcome's rule. Without a caller, sets the end that this rule alone would give. */
static bool try_rule(const struct step *step, uint16_t method, enum proof proof)
{
	static const uint8_t ends[] = {
		[UWC_STEP_OK] = UNWCORE_END_BAD_FRAME,
		[UWC_STEP_ROOT] = UNWCORE_END_COMPLETE,
		[UWC_STEP_BEYOND] = UNWCORE_END_TRUNCATED,
		[UWC_STEP_NO_REGISTER] = UNWCORE_END_NO_REGISTER,
		[UWC_STEP_BAD] = UNWCORE_END_BAD_FRAME,
	};
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_state *callee = step->callee;
	struct uwc_outcome *outcome = step->outcome;
	struct uwc_state *caller = &outcome->caller;
	struct uwc_spot found;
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
	return !caller->is_return || proves(step, &found, proof);
}

static uint64_t sp_of(const struct step *step)
{
	return step->callee->regs.value[step->walk->arch->sp];
}

/* Start-up code that jumps to a function clears the link register, which that function saves. */
static bool found_cleared_link(const struct step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_regs *caller = &step->outcome->caller.regs;

	return arch->link != UWC_NO_REG && step->outcome->end == UNWCORE_END_NO_MAPPING &&
	       caller->value[arch->pc] == 0 && caller->known & UWC_BIT(arch->fp) &&
	       caller->value[arch->fp] == 0 && step->callee->is_return && step->spot->function;
}

/* Whether a failure of the outcome's rule is the chain's true end, if the rule is right. */
static bool is_true_end(const struct step *step)
{
	struct uwc_outcome *outcome = step->outcome;

	if (found_cleared_link(step))
		outcome->end = UNWCORE_END_COMPLETE;
	return outcome->end == UNWCORE_END_COMPLETE ||
	       (outcome->end == UNWCORE_END_TRUNCATED &&
		(!outcome->cfa || outcome->cfa - sp_of(step) < MAX_FRAME_BYTES ||
		 (outcome->rule.cfa.base == step->walk->arch->sp ||
		  step->spot->method == UNWCORE_METHOD_CFI)));
}

/* Whether a function has left its frame record behind on the stack that it switched from. */
static bool has_switched_stacks(const struct step *step)
{
	const struct uwc_outcome *outcome = step->outcome;

	return step->callee->is_return && outcome->cfa && outcome->rule.cfa.where == UWC_IS_REG &&
	       outcome->rule.cfa.base == step->walk->arch->fp &&
	       outcome->cfa - sp_of(step) >= MAX_FRAME_BYTES;
}

/* Keeps the first reason that a failed method gives for the end of a chain. */
static void note_end(const struct step *step, struct uwc_outcome *first)
{
	if (first->end == UNWCORE_END_NO_RULE) {
		first->end = step->outcome->end;
		first->cfa = step->outcome->cfa;
	}
}

static bool try_readings(const struct step *step, struct uwc_outcome *failure)
{
	struct uwc_reading reading;

	for (unsigned choice = 0;
	     uwc_code_reading(step->walk->code, &step->spot->place, choice, &reading); choice++) {
		bool sure = reading.trust == UWC_TRUST_SURE;

		memcpy(&step->outcome->rule, &reading.rule, uwc_rule_size(&reading.rule));
		if (try_rule(step, UNWCORE_METHOD_CODE, sure ? PROOF_TARGET : PROOF_GOES_ON))
			return true;
		if (step->outcome->end == UNWCORE_END_COMPLETE)
			failure->end = UNWCORE_END_NO_RULE;
		if (reading.trust != UWC_TRUST_GUESS && is_true_end(step))
			note_end(step, failure);
		else if (sure && reading.function && has_switched_stacks(step))
			failure->end = UNWCORE_END_OTHER_STACK;
	}
	return false;
}

static bool try_frame_records(const struct step *step, enum proof proof,
			      struct uwc_outcome *failure)
{
	const struct uwc_arch *arch = step->walk->arch;
	uint16_t mode = uwc_code_mode(step->walk->code, &step->spot->place);
	struct uwc_rule *rule = &step->outcome->rule;

	for (unsigned choice = 0; arch->frame_layout(choice, mode, rule); choice++) {
		if (try_rule(step, UNWCORE_METHOD_FP, proof))
			return true;
		if (step->outcome->end == UNWCORE_END_TRUNCATED && step->outcome->cfa &&
		    is_true_end(step))
			note_end(step, failure);
	}
	return false;
}

/* The rule at a function's first instruction, once `pushed` bytes are on the stack. */
static void set_entry_rule(const struct step *step, int32_t pushed)
{
	const struct uwc_arch *arch = step->walk->arch;

	uwc_rule_init(&step->outcome->rule, uwc_is_reg(arch->sp, pushed + arch->call_push),
		      arch->call_push ? uwc_at_cfa(-arch->call_push) : uwc_is_reg(arch->link, 0));
}

/* Between the push of fp and its change, fp and the top of the stack are equal. */
static bool try_half_built_record(const struct step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_regs *regs = &step->callee->regs;
	uint64_t top;

	if (step->callee->is_return || !arch->call_push || !(regs->known & UWC_BIT(arch->fp)) ||
	    !uwc_stack_word(&step->walk->stack, sp_of(step), &top) || top != regs->value[arch->fp])
		return false;
	set_entry_rule(step, arch->word_size);
	return try_rule(step, UNWCORE_METHOD_FP, PROOF_CALL);
}

/* The JIT's own list says where a function starts, and there it has no frame yet. */
static bool try_function_start(const struct step *step)
{
	if (step->callee->is_return || step->spot->function != step->spot->place.vaddr)
		return false;
	set_entry_rule(step, 0);
	return try_rule(step, UNWCORE_METHOD_FP, PROOF_CALL);
}

static bool try_signal_frames(const struct step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	struct uwc_outcome *outcome = step->outcome;

	for (unsigned choice = 0; arch->signal_layout(choice, &outcome->rule); choice++)
		if (try_rule(step, UNWCORE_METHOD_CODE, PROOF_MAPPED) &&
		    outcome->caller.regs.value[arch->sp] - sp_of(step) - MIN_SIGNAL_FRAME_BYTES <
			    MAX_SIGNAL_FRAME_BYTES)
			return true;
	return false;
}

/* Tries each CFA up to a limit with the outcome's rule, whose other parts stay as they are. */
static bool slide_cfa(const struct step *step, int32_t lowest, int32_t highest, enum proof proof)
{
	struct uwc_rule *rule = &step->outcome->rule;

	for (rule->cfa.offset = lowest; rule->cfa.offset <= highest;
	     rule->cfa.offset += step->walk->arch->word_size) {
		if (try_rule(step, UNWCORE_METHOD_SCAN, proof))
			return true;
		if (step->outcome->end == UNWCORE_END_TRUNCATED)
			break;
	}
	return false;
}

/* The kernel's own code, without its bytes: a trampoline, or a function called by pointer. */
static bool try_unseen_kernel_code(const struct step *step, struct uwc_outcome *failure)
{
	const struct uwc_arch *arch = step->walk->arch;
	struct uwc_rule *rule = &step->outcome->rule;

	if (try_signal_frames(step) || try_frame_records(step, PROOF_POINTER, failure))
		return true;
	set_entry_rule(step, 0);
	if (!arch->call_push && slide_cfa(step, 0, MAX_KERNEL_FRAME_BYTES, PROOF_POINTER))
		return true;
	for (int32_t above = 0; above <= (arch->call_push ? 0 : MAX_BYTES_ABOVE_LINK);
	     above += arch->word_size) {
		rule->ra = uwc_at_cfa(-arch->word_size - above);
		if (slide_cfa(step, -rule->ra.offset, MAX_KERNEL_FRAME_BYTES, PROOF_POINTER))
			return true;
	}
	return false;
}

/* A rule for the scan to move up the stack. Registers are where the first rule says, or unknown. */
static void set_scan_rule(const struct step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_rule *first = step->spot->rule;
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
static bool try_scan(const struct step *step)
{
	const struct uwc_location *ra = &step->outcome->rule.ra;

	/* With no frame, it has had nowhere to save a register, so none has changed. */
	set_entry_rule(step, 0);
	if (!step->callee->is_return && try_rule(step, UNWCORE_METHOD_SCAN, PROOF_LEADS_ON))
		return true;
	set_scan_rule(step);
	return ra->offset > -MAX_SCANNED_BYTES &&
	       slide_cfa(step, -ra->offset, MAX_SCANNED_BYTES, PROOF_LEADS_ON);
}

/* The frame's saved registers are lost, but it keeps a copy of its own return address. */
static bool try_overwritten(const struct step *step)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_rule *first = step->spot->rule;
	struct uwc_outcome *outcome = step->outcome;
	struct uwc_rule *rule = &outcome->rule;
	int32_t frame_bytes;

	memcpy(rule, first, uwc_rule_size(first));
	for (size_t i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].where == UWC_AT_CFA)
			rule->slots[i].where = UWC_UNDEFINED;
	if (try_rule(step, step->spot->method, PROOF_LEADS))
		return true;
	if (outcome->end == UNWCORE_END_TRUNCATED)
		return false;
	frame_bytes = (int32_t)UWC_MIN(outcome->cfa - sp_of(step), MAX_SCANNED_BYTES);
	for (int32_t offset = -frame_bytes; offset < 0; offset += arch->word_size) {
		rule->ra = uwc_at_cfa(offset);
		if (try_rule(step, UNWCORE_METHOD_SCAN, PROOF_LEADS))
			return true;
	}
	outcome->end = UNWCORE_END_BAD_FRAME;
	return false;
}

static bool try_others(const struct step *step, struct uwc_outcome *failure)
{
	const struct uwc_spot *spot = step->spot;
	uint32_t kind = kind_of(&spot->place);
	bool has_table = spot->rule && spot->method != UNWCORE_METHOD_CODE;

	if (kind == UNWCORE_MODULE_JIT)
		return try_function_start(step) || try_half_built_record(step) ||
		       try_frame_records(step, PROOF_CALL, failure);
	/* In a missing file, fp may belong to any ancestor, and frames would be lost in silence. */
	if (spot->frame_flags & UNWCORE_FRAME_FILE_OFFSET)
		return kind != UNWCORE_MODULE_FILE && try_unseen_kernel_code(step, failure);
	if (try_readings(step, failure))
		return true;
	if (failure->end == UNWCORE_END_COMPLETE || failure->end == UNWCORE_END_TRUNCATED)
		return false;
	if (try_frame_records(step, has_table ? PROOF_LEADS : PROOF_GOES_ON, failure))
		return true;
	/* Also where the CFA is in a register that was lost, or in the red zone below the dump. */
	return (spot->rule ? !failure->cfa : failure->end == UNWCORE_END_NO_RULE) && try_scan(step);
}

bool uwc_step_carefully(struct uwc_walk *walk, const struct uwc_state *callee,
			const struct uwc_spot *spot, struct uwc_outcome *outcome)
{
	const struct step step = { walk, callee, spot, outcome };
	bool missing = spot->frame_flags & UNWCORE_FRAME_FILE_OFFSET &&
		       kind_of(&spot->place) != UNWCORE_MODULE_JIT;
	struct uwc_outcome failure;

	failure.end = missing ? UNWCORE_END_NO_BINARY : UNWCORE_END_NO_RULE;
	failure.cfa = 0;
	if (spot->rule && spot->rule->flags & UWC_RULE_OVERWRITTEN)
		return try_overwritten(&step);
	if (spot->rule) {
		memcpy(&outcome->rule, spot->rule, uwc_rule_size(spot->rule));
		if (try_rule(&step, spot->method, proof_of(spot)))
			return true;
		if (!is_true_end(&step)) {
			if (outcome->end == UNWCORE_END_TRUNCATED)
				outcome->end = UNWCORE_END_BAD_FRAME;
		} else if (spot->place.state_known || outcome->end == UNWCORE_END_COMPLETE) {
			return false;
		}
		failure.end = outcome->end;
		failure.cfa = outcome->cfa;
	}
	if (try_others(&step, &failure))
		return true;
	outcome->end = failure.end;
	outcome->cfa = failure.cfa;
	return false;
}
