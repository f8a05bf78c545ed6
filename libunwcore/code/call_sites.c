/* SPDX-License-Identifier: MIT */
/*
 * The calls that a function makes, found in its bytes at a fraction of the cost of decoding them.
 */
#include <stdlib.h>

#include "base/array.h"
#include "code/xrefs.h"

#define MAX_FUNCTION_BYTES (256 << 10)
#define NEAR_BYTES 128

struct calls {
	size_t count;
	struct uwc_call items[];
};

/* False if the call goes to no code, and so is none. */
static bool classify(struct uwc_code *code, unwcore_module *module, uint64_t return_vaddr,
		     const struct uwc_insn *insn, struct uwc_call *call)
{
	*call = (struct uwc_call){ .return_vaddr = return_vaddr };
	if (insn->flags & UWC_INSN_INDIRECT) {
		uint64_t slot = uwc_insn_slot(insn);
		struct uwc_got_slot bound;

		if (slot && uwc_module_got_slot(code->account, module, slot, &bound, NULL) &&
		    bound.kind != UWC_GOT_ADDRESS)
			call->slot = slot;
		return true;
	}

	const struct uwc_module_layout *layout = uwc_code_layout(code, module);
	struct uwc_plt_stub stub;

	call->target = insn->target;
	if (uwc_range_has(layout->plt, insn->target) &&
	    uwc_module_plt_stub(code->account, module, insn->target, &stub))
		call->slot = stub.slot;
	return uwc_range_has(layout->text, insn->target);
}

bool uwc_code_call_at(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_call *call)
{
	struct uwc_insn insn;

	return uwc_code_call_before(code, pc, 0, &insn) &&
	       classify(code, pc->module, pc->vaddr, &insn, call);
}

/* `marks` is as mark_call_ends() leaves it. */
static size_t list_calls(struct uwc_code *code, const struct uwc_pc *in, struct uwc_bytes bytes,
			 const uint8_t *marks, struct uwc_call *calls)
{
	const uint8_t *end = marks + bytes.size + 1;
	size_t count = 0;

	for (const uint8_t *mark = marks; (mark = memchr(mark, true, end - mark)); mark++) {
		struct uwc_insn insn;

		bytes.size = mark - marks;
		count += in->arch->decode_call_before(bytes, 0, 0, &insn) &&
			 classify(code, in->module, bytes.vaddr + bytes.size, &insn, &calls[count]);
	}
	return count;
}

/* Lists the calls in a range, as the answer to a question. NULL if out of memory. */
static const struct calls *find_calls(struct uwc_code *code, enum uwc_question question,
				      const struct uwc_pc *pc, uint64_t key, struct uwc_range range)
{
	size_t size = UWC_MIN(range.end - range.start, MAX_FUNCTION_BYTES);
	const struct calls *known =
		uwc_memo_find(&code->memo, uwc_question_key(question, pc->module, key));
	uint8_t *buffer = known ? NULL : malloc(2 * size + 1);
	size_t most = 0;

	if (known || !uwc_allocated(code->account, buffer))
		return known;

	struct uwc_bytes bytes = { buffer,
				   uwc_code_read(code, pc->module, range.start, buffer, size),
				   range.start };
	uint8_t *marks = buffer + size;
	struct calls *calls;

	pc->arch->scanner->mark_call_ends(bytes, marks);
	for (const uint8_t *mark = marks;
	     (mark = memchr(mark, true, marks + bytes.size + 1 - mark)); mark++)
		most++;
	calls = uwc_memo_add(&code->memo, uwc_question_key(question, pc->module, key),
			     sizeof(*calls) + most * sizeof(calls->items[0]));
	if (calls)
		calls->count = list_calls(code, pc, bytes, marks, calls->items);
	free(buffer);
	return calls;
}

static size_t unpack(const struct calls *found, const struct uwc_call **calls)
{
	*calls = found ? found->items : NULL;
	return found ? found->count : 0;
}

size_t uwc_code_calls_from(struct uwc_code *code, const struct uwc_pc *start,
			   const struct uwc_call **calls)
{
	uwc_memo_trim(&code->memo);

	const struct calls *found = uwc_memo_find(
		&code->memo, uwc_question_key(UWC_ASK_CALLS, start->module, start->vaddr));

	if (!found) {
		struct uwc_bounds bounds = uwc_code_bounds(code, start);

		if (bounds.exact && bounds.range.start == start->vaddr)
			found = find_calls(code, UWC_ASK_CALLS, start, start->vaddr, bounds.range);
	}
	return unpack(found, calls);
}

size_t uwc_code_calls_in(struct uwc_code *code, const struct uwc_pc *pc,
			 const struct uwc_call **calls)
{
	uwc_memo_trim(&code->memo);

	/* Most callers ask at a function's start, which spares finding its bounds again. */
	const struct calls *found = uwc_memo_find(
		&code->memo, uwc_question_key(UWC_ASK_CALLS, pc->module, uwc_pc_lookup_vaddr(pc)));

	if (found)
		return unpack(found, calls);

	struct uwc_bounds bounds = uwc_code_bounds(code, pc);

	if (bounds.exact)
		found = find_calls(code, UWC_ASK_CALLS, pc, bounds.range.start, bounds.range);
	/* The bounds that analysis finds depend on the pc, so that is their key. */
	else if (uwc_code_function(code, pc, &bounds.range))
		found = find_calls(code, UWC_ASK_ANALYSED_CALLS, pc, uwc_pc_lookup_vaddr(pc),
				   bounds.range);
	return unpack(found, calls);
}

size_t uwc_code_calls_near(struct uwc_code *code, const struct uwc_pc *pc,
			   const struct uwc_call **calls)
{
	struct uwc_range range = { pc->vaddr - UWC_MIN(pc->vaddr, NEAR_BYTES),
				   pc->vaddr + NEAR_BYTES };

	uwc_memo_trim(&code->memo);
	return unpack(find_calls(code, UWC_ASK_NEAR_CALLS, pc, pc->vaddr, range), calls);
}

size_t uwc_code_call_targets(struct uwc_code *code, const struct uwc_pc *in,
			     const struct uwc_call *call, unwcore_module *module,
			     uint64_t targets[UWC_MAX_TARGETS + 1])
{
	size_t count =
		call->slot ? uwc_code_slot_targets(code, in, call->slot, module, targets) : 0;

	if (call->target && module == in->module)
		targets[count++] = call->target;
	return count;
}

enum uwc_verdict uwc_code_check_direct_call(struct uwc_code *code, const struct uwc_pc *caller,
					    const struct uwc_pc *entry)
{
	uint64_t targets[UWC_MAX_TARGETS + 1];
	struct uwc_insn insn;
	struct uwc_call call;

	if (!uwc_code_call_before(code, caller, 0, &insn))
		return uwc_code_follows_call(code, caller);
	if (!(insn.flags & UWC_INSN_INDIRECT) && insn.target == entry->vaddr &&
	    caller->module == entry->module)
		return UWC_CALL_REACHES;
	/* Bytes that call no code may still be the end of a call through a pointer. */
	if (!classify(code, caller->module, caller->vaddr, &insn, &call))
		return uwc_code_call_before(code, caller, 1, &insn) || uwc_is_jit_injected(caller)
			       ? UWC_CALL_POSSIBLE
			       : UWC_CALL_NONE;
	if (!call.target && !call.slot)
		return UWC_CALL_POSSIBLE;
	uwc_memo_trim(&code->memo);
	for (size_t i = uwc_code_call_targets(code, caller, &call, entry->module, targets); i > 0;
	     i--)
		if (targets[i - 1] == entry->vaddr)
			return UWC_CALL_REACHES;
	return UWC_CALL_ELSEWHERE;
}
