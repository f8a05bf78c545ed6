/* SPDX-License-Identifier: MIT */
/* Whether the call before a return address can have made a frame. */
#include "base/array.h"
#include "base/strings.h"
#include "code/imports.h"
#include "code/infer.h"
#include "code/reachable.h"

#define CHECK_BUDGET 400000
#define VISIT_COST 200
#define MAX_IMPORT_DEPTH 3
#define LOADER_EXPORT "_dl_rtld_di_serinfo"

struct check {
	struct uwc_code *code;
	const struct uwc_pc *callee;
	uint32_t budget;       /* instructions, over all the reachable code that it looks at */
	struct uwc_range body; /* what is known to be in the callee's function */
};

static enum uwc_verdict check_target(struct check *check, const struct uwc_pc *target,
				     unsigned depth);

static enum uwc_verdict check_resolver(struct check *check, const struct uwc_pc *resolver,
				       unsigned depth)
{
	enum uwc_verdict best = UWC_CALL_ELSEWHERE;
	uint64_t targets[UWC_MAX_TARGETS];
	size_t count = uwc_code_ifunc_targets(check->code, resolver, targets);

	for (size_t i = 0; i < count && best != UWC_CALL_REACHES; i++) {
		struct uwc_pc target = uwc_pc_at(resolver, targets[i]);
		enum uwc_verdict verdict = check_target(check, &target, depth);

		best = UWC_MAX(best, verdict);
	}
	/* Only where an address takes one instruction are all of them sure to have been seen. */
	if (count == 0 || count == UWC_MAX_TARGETS || resolver->arch->has_partial_decoder ||
	    !resolver->arch->idioms.loads_address_at_once ||
	    resolver->module != check->callee->module)
		return UWC_MAX(best, UWC_CALL_POSSIBLE);
	return best;
}

static enum uwc_verdict check_import(struct check *check, const char *name, unsigned depth)
{
	struct uwc_account *account = check->code->account;
	unwcore_module *module = check->callee->module;
	struct uwc_symbol symbols[UWC_MAX_VERSIONS];
	/* The loader binds lazily within a call to any import, its own included. */
	bool is_loader = uwc_module_exports(account, module, LOADER_EXPORT, symbols, 1);
	enum uwc_verdict best = is_loader ? UWC_CALL_UNKNOWN : UWC_CALL_ELSEWHERE;
	size_t count = uwc_module_exports(account, module, name, symbols, UWC_COUNT(symbols));

	for (size_t i = 0; i < count && best != UWC_CALL_REACHES; i++) {
		struct uwc_pc target = uwc_pc_at(check->callee, symbols[i].start | symbols[i].mode);
		enum uwc_verdict verdict = symbols[i].ifunc ? check_resolver(check, &target, depth)
							    : check_target(check, &target, depth);

		best = UWC_MAX(best, verdict);
	}
	return count ? best : UWC_CALL_UNKNOWN;
}

static enum uwc_verdict check_slot(struct check *check, const struct uwc_pc *from, uint64_t slot,
				   unsigned depth)
{
	const struct uwc_binding *binding = uwc_code_binding(check->code, from->module, slot);
	struct uwc_pc resolver;

	if (!binding || !binding->bound || depth == MAX_IMPORT_DEPTH || !check->budget)
		return UWC_CALL_POSSIBLE;
	if (!binding->ifunc)
		return check_import(check, binding->name, depth + 1);
	resolver = uwc_pc_at(from, binding->target);
	return check_resolver(check, &resolver, depth + 1);
}

/* With a partial decoder, for a target that is not known to be in the callee's function. */
static enum uwc_verdict check_unread_target(struct check *check, const struct uwc_pc *target,
					    unsigned depth)
{
	const struct uwc_pc *callee = check->callee;
	uint64_t slot = uwc_code_stub_slot(check->code, target);

	if (slot)
		return check_slot(check, target, slot, depth);

	struct uwc_bounds bounds = uwc_code_bounds(check->code, callee);
	bool may_start_callee = !bounds.exact && target->module == callee->module &&
				bounds.range.start <= target->vaddr &&
				target->vaddr <= callee->vaddr;

	return may_start_callee ? UWC_CALL_POSSIBLE : UWC_CALL_ELSEWHERE;
}

static enum uwc_verdict check_target(struct check *check, const struct uwc_pc *target,
				     unsigned depth)
{
	bool same_module = target->module == check->callee->module;
	enum uwc_verdict best = UWC_CALL_ELSEWHERE;
	const struct uwc_reachable *reachable;

	if (same_module && uwc_range_has(check->body, target->vaddr))
		return UWC_CALL_REACHES;
	if (!uwc_code_executable(check->code, target->module, target->vaddr))
		return UWC_CALL_NONE;
	if (uwc_code_is_blank(check->code, target))
		return UWC_CALL_UNKNOWN;
	if (target->arch->has_partial_decoder)
		return check_unread_target(check, target, depth);
	reachable = check->budget ? uwc_code_reachable(check->code, target) : NULL;
	if (!reachable)
		return UWC_CALL_POSSIBLE;
	check->budget -= UWC_MIN(check->budget, reachable->cost + VISIT_COST);
	if (same_module && uwc_reachable_overlaps(reachable, check->body))
		return UWC_CALL_REACHES;
	if (reachable->open)
		best = UWC_CALL_POSSIBLE;
	for (size_t i = 0; i < reachable->slot_count && best != UWC_CALL_REACHES; i++) {
		enum uwc_verdict verdict = check_slot(check, target, reachable->slots[i], depth);

		best = UWC_MAX(best, verdict);
	}
	return best;
}

static enum uwc_verdict check_insn(struct check *check, const struct uwc_pc *caller,
				   const struct uwc_insn *call)
{
	uint64_t slot = uwc_insn_slot(call);
	struct uwc_pc target;

	if (!(call->flags & UWC_INSN_INDIRECT)) {
		target = uwc_pc_at(caller, uwc_insn_target(caller->arch, call));
		return check_target(check, &target, 0);
	}
	return slot ? check_slot(check, caller, slot, 0) : UWC_CALL_POSSIBLE;
}

static bool has_code_before(struct uwc_code *code, const struct uwc_pc *caller)
{
	return (uwc_byte_cache_access(&code->bytes, caller->module, caller->vaddr - 1) != 0 ||
		uwc_byte_cache_access(&code->bytes, caller->module, caller->vaddr) != 0) &&
	       !uwc_code_is_blank(code, caller);
}

enum uwc_verdict uwc_code_follows_call(struct uwc_code *code, const struct uwc_pc *caller)
{
	struct uwc_insn call;

	if (uwc_code_call_before(code, caller, 0, &call) || uwc_is_synthetic_return(code, caller))
		return UWC_CALL_POSSIBLE;
	return has_code_before(code, caller) ? UWC_CALL_NONE : UWC_CALL_UNKNOWN;
}

bool uwc_code_may_call_anything(struct uwc_code *code, const struct uwc_pc *caller)
{
	struct uwc_insn call;

	for (unsigned choice = 0; uwc_code_call_before(code, caller, choice, &call); choice++)
		if (call.flags & UWC_INSN_INDIRECT && !uwc_insn_slot(&call))
			return true;
	return uwc_code_follows_call(code, caller) == UWC_CALL_UNKNOWN;
}

bool uwc_is_jit_injected(const struct uwc_pc *pc)
{
	const char *name = strrchr(uwc_module_identity(pc->module)->id.path, '/');

	return name && uwc_starts_with(name, "/jitted-");
}

static bool is_in_plt_header(struct uwc_code *code, const struct uwc_pc *pc)
{
	const struct uwc_plt_stub *stubs;

	return pc->arch->plt_header_size && uwc_code_stubs(code, pc->module, &stubs) &&
	       stubs[0].start - 1 - pc->vaddr < pc->arch->plt_header_size;
}

enum uwc_verdict uwc_code_check_call(struct uwc_code *code, const struct uwc_pc *caller,
				     const struct uwc_pc *callee)
{
	enum uwc_verdict best = uwc_code_follows_call(code, caller);
	struct check check = { .code = code, .callee = callee, .budget = CHECK_BUDGET };
	uint64_t vaddr = uwc_pc_lookup_vaddr(callee);
	struct uwc_bounds bounds;
	struct uwc_insn call;

	if (best != UWC_CALL_POSSIBLE || !callee->module || uwc_is_jit_injected(caller) ||
	    uwc_is_jit_injected(callee))
		return best;
	uwc_memo_trim(&code->memo);
	bounds = uwc_code_bounds(code, callee);
	check.body = bounds.exact ? bounds.range : (struct uwc_range){ vaddr, vaddr + 1 };
	/* One table entry covers a whole PLT. */
	uwc_code_stub(code, callee, &check.body);
	best = uwc_code_call_before(code, caller, 0, &call) ? UWC_CALL_NONE : best;
	for (unsigned choice = 0;
	     best != UWC_CALL_REACHES && uwc_code_call_before(code, caller, choice, &call);
	     choice++) {
		enum uwc_verdict verdict = check_insn(&check, caller, &call);

		best = UWC_MAX(best, verdict);
	}
	if (best == UWC_CALL_ELSEWHERE && caller->arch->has_partial_decoder &&
	    uwc_code_reaches_by_jumps(code, caller, callee))
		return UWC_CALL_REACHES;
	return best == UWC_CALL_ELSEWHERE && is_in_plt_header(code, callee) ? UWC_CALL_POSSIBLE
									    : best;
}
