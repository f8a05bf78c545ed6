/* SPDX-License-Identifier: MIT */
/* Whether the call before a return address can have made a frame. */
#include "base/array.h"
#include "code/extent.h"
#include "code/imports.h"
#include "code/readings.h"

#define CHECK_BUDGET 400000
#define VISIT_COST 200
#define MAX_IMPORT_DEPTH 3
#define LOADER_EXPORT "_dl_rtld_di_serinfo"

struct check {
	struct uwc_code *code;
	const struct uwc_place *callee;
	uint32_t budget;       /* instructions, over all the extents that it looks at */
	struct uwc_range body; /* what is known to be in the callee's function */
};

static enum uwc_verdict check_target(struct check *check, const struct uwc_place *target,
				     unsigned depth);

static enum uwc_verdict check_resolver(struct check *check, const struct uwc_place *resolver,
				       unsigned depth)
{
	enum uwc_verdict best = UWC_CALL_ELSEWHERE;
	uint64_t variants[UWC_MAX_TARGETS];
	size_t count = uwc_code_variants(check->code, resolver, variants);

	for (size_t i = 0; i < count && best != UWC_CALL_LEADS; i++) {
		struct uwc_place variant = uwc_place_at(resolver, variants[i]);
		enum uwc_verdict verdict = check_target(check, &variant, depth);

		best = UWC_MAX(best, verdict);
	}
	/* Only where an address takes one instruction are all of them sure to have been seen. */
	if (count == 0 || count == UWC_MAX_TARGETS || resolver->arch->link != UWC_NO_REG ||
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
	enum uwc_verdict best = is_loader ? UWC_CALL_UNSEEN : UWC_CALL_ELSEWHERE;
	size_t count = uwc_module_exports(account, module, name, symbols, UWC_COUNT(symbols));

	for (size_t i = 0; i < count && best != UWC_CALL_LEADS; i++) {
		struct uwc_place target =
			uwc_place_at(check->callee, symbols[i].start | symbols[i].mode);
		enum uwc_verdict verdict = symbols[i].ifunc ? check_resolver(check, &target, depth)
							    : check_target(check, &target, depth);

		best = UWC_MAX(best, verdict);
	}
	return count ? best : UWC_CALL_UNSEEN;
}

static enum uwc_verdict check_slot(struct check *check, const struct uwc_place *from, uint64_t slot,
				   unsigned depth)
{
	const struct uwc_binding *binding = uwc_code_binding(check->code, from->module, slot);
	struct uwc_place resolver;

	if (!binding || !binding->bound || depth == MAX_IMPORT_DEPTH || !check->budget)
		return UWC_CALL_POSSIBLE;
	if (!binding->ifunc)
		return check_import(check, binding->name, depth + 1);
	resolver = uwc_place_at(from, binding->target);
	return check_resolver(check, &resolver, depth + 1);
}

static enum uwc_verdict check_target(struct check *check, const struct uwc_place *target,
				     unsigned depth)
{
	bool same_module = target->module == check->callee->module;
	enum uwc_verdict best = UWC_CALL_ELSEWHERE;
	const struct uwc_extent *extent;

	if (same_module && uwc_range_has(check->body, target->vaddr))
		return UWC_CALL_LEADS;
	if (!uwc_code_executable(check->code, target->module, target->vaddr))
		return UWC_CALL_NONE;
	extent = check->budget ? uwc_code_extent(check->code, target) : NULL;
	if (!extent)
		return UWC_CALL_POSSIBLE;
	check->budget -= UWC_MIN(check->budget, extent->cost + VISIT_COST);
	if (same_module && uwc_extent_meets(extent, check->body))
		return UWC_CALL_LEADS;
	if (extent->open)
		best = UWC_CALL_POSSIBLE;
	for (size_t i = 0; i < extent->slot_count && best != UWC_CALL_LEADS; i++) {
		enum uwc_verdict verdict = check_slot(check, target, extent->slots[i], depth);

		best = UWC_MAX(best, verdict);
	}
	return best;
}

static enum uwc_verdict check_insn(struct check *check, const struct uwc_place *caller,
				   const struct uwc_insn *call)
{
	uint64_t slot = uwc_insn_slot(call);
	struct uwc_place target;

	if (!(call->flags & UWC_INSN_INDIRECT)) {
		target = uwc_place_at(caller, uwc_insn_target(caller->arch, call));
		return check_target(check, &target, 0);
	}
	return slot ? check_slot(check, caller, slot, 0) : UWC_CALL_POSSIBLE;
}

static bool has_code_before(struct uwc_code *code, const struct uwc_place *caller)
{
	return uwc_image_access(&code->image, caller->module, caller->vaddr - 1) != 0 ||
	       uwc_image_access(&code->image, caller->module, caller->vaddr) != 0;
}

enum uwc_verdict uwc_code_follows_call(struct uwc_code *code, const struct uwc_place *caller)
{
	struct uwc_insn call;

	if (uwc_code_call_before(code, caller, 0, &call) || uwc_is_planted(code, caller))
		return UWC_CALL_POSSIBLE;
	return has_code_before(code, caller) ? UWC_CALL_NONE : UWC_CALL_UNSEEN;
}

bool uwc_is_injected(const struct uwc_place *place)
{
	const char *name = strrchr(uwc_module_identity(place->module)->id.path, '/');

	return name && strncmp(name, "/jitted-", strlen("/jitted-")) == 0;
}

enum uwc_verdict uwc_code_check_call(struct uwc_code *code, const struct uwc_place *caller,
				     const struct uwc_place *callee)
{
	enum uwc_verdict best = uwc_code_follows_call(code, caller);
	struct check check = { .code = code, .callee = callee, .budget = CHECK_BUDGET };
	uint64_t vaddr = uwc_place_inside(callee);
	struct uwc_bounds bounds;
	struct uwc_insn call;

	if (best != UWC_CALL_POSSIBLE || !callee->module || uwc_is_injected(caller) ||
	    uwc_is_injected(callee))
		return best;
	uwc_memo_trim(&code->memo);
	bounds = uwc_code_bounds(code, callee);
	check.body = bounds.exact ? bounds.range : (struct uwc_range){ vaddr, vaddr + 1 };
	/* One table entry covers a whole PLT. */
	uwc_code_stub(code, callee, &check.body);
	best = uwc_code_call_before(code, caller, 0, &call) ? UWC_CALL_NONE : best;
	for (unsigned choice = 0;
	     best != UWC_CALL_LEADS && uwc_code_call_before(code, caller, choice, &call);
	     choice++) {
		enum uwc_verdict verdict = check_insn(&check, caller, &call);

		best = UWC_MAX(best, verdict);
	}
	return best;
}
