/* SPDX-License-Identifier: MIT */
/* The jumps by which a function is left, and the check of a call that follows only those. */
#include <stdlib.h>

#include "base/array.h"
#include "code/effects.h"
#include "code/imports.h"

/* A longer function is not decoded, but searched for the bytes of far jumps. */
#define MAX_DECODED_BYTES 512
#define MAX_EXITS 24
#define MAX_VISITED_FUNCTIONS 8

struct exit {
	uint64_t target;
	bool is_slot; /* it jumps through the word there */
};

struct exits {
	struct uwc_range range;
	bool is_open;	 /* it also has a jump whose target is unknown */
	bool is_partial; /* not all of its exits have been looked for */
	size_t count;
	struct exit items[MAX_EXITS]; /* the memo has only `count` */
};

static void add_exit(struct exits *exits, struct exit exit)
{
	if (uwc_range_has(exits->range, exit.target))
		return;
	for (size_t i = 0; i < exits->count; i++)
		if (exits->items[i].target == exit.target)
			return;
	if (exits->count < MAX_EXITS)
		exits->items[exits->count++] = exit;
	else
		exits->is_partial = true;
}

static void add_jump(struct exits *exits, const struct uwc_frame_effect *insn)
{
	bool is_indirect = insn->flags & UWC_INSN_INDIRECT;

	if (insn->flow != UWC_FLOW_JUMP)
		return;
	if (is_indirect && !insn->target)
		exits->is_open = true;
	else
		add_exit(exits, (struct exit){ insn->target, is_indirect });
}

static void decode_exits(struct uwc_code *code, const struct uwc_pc *start, struct exits *exits)
{
	struct uwc_pc at = *start;
	struct uwc_frame_effect insn;

	do {
		if (!uwc_code_unbound_effect(code, &at, &insn)) {
			exits->is_partial = true;
			return;
		}
		add_jump(exits, &insn);
		at.vaddr += insn.length;
	} while (at.vaddr < exits->range.end);
	/* Hand-written code may run on into the next function. */
	exits->is_open |= insn.flow == UWC_FLOW_NEXT || insn.flags & UWC_INSN_CONDITIONAL;
}

/* False if out of memory. */
static bool scan_exits(struct uwc_code *code, const struct uwc_pc *start, struct exits *exits)
{
	size_t size = UWC_MIN(exits->range.end - start->vaddr, UWC_MAX_SCANNED_CODE);
	struct uwc_reference *found = malloc(size * (sizeof(*found) + 1));

	if (!uwc_allocated(code->account, found))
		return false;

	struct uwc_bytes bytes = uwc_code_around(code, start, (uint8_t *)(found + size), 0, size);
	size_t count = start->arch->scanner->find_references(bytes, found);
	/* Bytes that only look like a jump mostly lead out of this. */
	struct uwc_range text = uwc_code_layout(code, start->module)->text;

	exits->is_partial = true;
	for (const struct uwc_reference *jump = found; jump < found + count; jump++) {
		struct uwc_pc source = uwc_pc_at(start, start->vaddr + jump->offset);
		struct uwc_frame_effect insn;

		if (jump->kind == UWC_REFERENCE_JUMP &&
		    !uwc_range_has(exits->range, start->vaddr + (uint64_t)jump->target) &&
		    uwc_code_unbound_effect(code, &source, &insn) &&
		    (insn.flags & UWC_INSN_INDIRECT || uwc_range_has(text, insn.target)))
			add_jump(exits, &insn);
	}
	free(found);
	return true;
}

/* Of the function or stub that is entered at a pc. NULL if out of memory. */
static const struct exits *exits_of(struct uwc_code *code, const struct uwc_pc *entry)
{
	const struct exits *known = uwc_memo_find(
		&code->memo, uwc_question_key(UWC_ASK_EXITS, entry->module, entry->vaddr));

	if (known)
		return known;

	struct exits exits = { .range = { entry->vaddr, entry->vaddr + 1 } };
	uint64_t slot = uwc_code_stub_slot(code, entry);
	struct exits *kept;
	size_t size;

	if (slot) {
		add_exit(&exits, (struct exit){ slot, true });
	} else {
		struct uwc_bounds bounds = uwc_code_bounds(code, entry);

		exits.range = bounds.range;
		if (!bounds.exact || bounds.range.start != entry->vaddr)
			exits.is_partial = true;
		else if (bounds.range.end - bounds.range.start <= MAX_DECODED_BYTES &&
			 !entry->arch->has_partial_decoder)
			decode_exits(code, entry, &exits);
		else if (!scan_exits(code, entry, &exits))
			return NULL;
	}
	size = offsetof(struct exits, items) + exits.count * sizeof(exits.items[0]);
	kept = uwc_memo_add(&code->memo,
			    uwc_question_key(UWC_ASK_EXITS, entry->module, entry->vaddr), size);
	return kept ? memcpy(kept, &exits, size) : NULL;
}

size_t uwc_code_tail_calls(struct uwc_code *code, const struct uwc_pc *start, uint64_t *targets,
			   size_t capacity)
{
	uwc_memo_trim(&code->memo);

	const struct exits *exits = exits_of(code, start);
	size_t count = 0;

	for (size_t i = 0; exits && !exits->is_partial && i < exits->count && count < capacity; i++)
		if (!exits->items[i].is_slot)
			targets[count++] = exits->items[i].target;
	return count;
}

/* A breadth-first search from a call's target towards the callee. */
struct tail_check {
	struct uwc_code *code;
	const struct uwc_pc *callee;
	struct uwc_range body; /* the callee's */
	enum uwc_verdict verdict;
	size_t count;
	struct uwc_pc queue[MAX_VISITED_FUNCTIONS];
};

static void raise_verdict(struct tail_check *check, enum uwc_verdict verdict)
{
	check->verdict = UWC_MAX(check->verdict, verdict);
}

static void reach(struct tail_check *check, struct uwc_pc target)
{
	if (target.module == check->callee->module && uwc_range_has(check->body, target.vaddr))
		raise_verdict(check, UWC_CALL_REACHES);
	for (size_t i = 0; i < check->count; i++)
		if (check->queue[i].module == target.module &&
		    check->queue[i].vaddr == target.vaddr)
			return;
	if (check->count < MAX_VISITED_FUNCTIONS)
		check->queue[check->count++] = target;
	else
		raise_verdict(check, UWC_CALL_UNKNOWN);
}

static void reach_through(struct tail_check *check, const struct uwc_pc *from, uint64_t slot)
{
	const struct uwc_binding *binding = uwc_code_binding(check->code, from->module, slot);
	uint64_t targets[UWC_MAX_TARGETS];
	size_t count =
		uwc_code_slot_targets(check->code, from, slot, check->callee->module, targets);

	if (!count)
		raise_verdict(check,
			      binding && binding->bound ? UWC_CALL_UNKNOWN : UWC_CALL_POSSIBLE);
	for (size_t i = 0; i < count; i++)
		reach(check, uwc_pc_at(check->callee, targets[i]));
}

/* NONE if the call's target or the callee's bounds are not known. */
static enum uwc_verdict follow_jumps(struct uwc_code *code, const struct uwc_pc *caller,
				     const struct uwc_pc *callee)
{
	struct tail_check check = { .code = code, .callee = callee, .verdict = UWC_CALL_ELSEWHERE };
	struct uwc_bounds bounds = uwc_code_bounds(code, callee);
	struct uwc_call call;

	if (!bounds.exact || uwc_is_jit_injected(callee) ||
	    !uwc_code_call_at(code, caller, &call) || !(call.target || call.slot))
		return UWC_CALL_NONE;
	uwc_memo_trim(&code->memo);
	check.body = bounds.range;
	/* One table entry covers a whole PLT. */
	uwc_code_stub(code, callee, &check.body);
	if (call.target)
		reach(&check, uwc_pc_at(caller, call.target));
	else
		reach_through(&check, caller, call.slot);
	for (size_t i = 0; i < check.count && check.verdict != UWC_CALL_REACHES; i++) {
		const struct uwc_pc *function = &check.queue[i];
		const struct exits *exits = exits_of(code, function);

		if (!exits)
			return UWC_CALL_UNKNOWN;
		if (exits->is_open || exits->is_partial)
			raise_verdict(&check,
				      exits->is_open ? UWC_CALL_POSSIBLE : UWC_CALL_UNKNOWN);
		for (const struct exit *exit = exits->items; exit < exits->items + exits->count;
		     exit++) {
			if (exit->is_slot)
				reach_through(&check, function, exit->target);
			else
				reach(&check, uwc_pc_at(function, exit->target));
		}
	}
	return check.verdict;
}

enum uwc_verdict uwc_code_check_tail_call(struct uwc_code *code, const struct uwc_pc *caller,
					  const struct uwc_pc *callee)
{
	enum uwc_verdict verdict = follow_jumps(code, caller, callee);

	return verdict == UWC_CALL_NONE ? uwc_code_check_call(code, caller, callee) : verdict;
}

bool uwc_code_reaches_by_jumps(struct uwc_code *code, const struct uwc_pc *caller,
			       const struct uwc_pc *callee)
{
	return follow_jumps(code, caller, callee) == UWC_CALL_REACHES;
}
