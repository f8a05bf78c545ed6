/* SPDX-License-Identifier: MIT */
/* The calls that a function makes, found in its bytes at a fraction of the cost of decoding them. */
#include <stdlib.h>

#include "base/array.h"
#include "code/context.h"
#include "symbols/linkage.h"

#define MAX_FUNCTION_BYTES (256 << 10)
/* Decoding from an arbitrary byte falls into step with the instructions within this many. */
#define LEAD_IN_BYTES 32

struct calls {
	size_t count;
	struct uwc_call items[];
};

/* False if the call goes to no code, and so is none. */
static bool classify(struct uwc_binary *binary, uint64_t return_vaddr, const struct uwc_insn *insn,
		     struct uwc_call *call)
{
	const struct uwc_segment *segment;
	struct uwc_stub stub;

	*call = (struct uwc_call){ .return_vaddr = return_vaddr, .kind = UWC_CALLS_POINTER };
	if (insn->flags & UWC_INSN_INDIRECT) {
		uint64_t slot = uwc_insn_slot(insn);
		struct uwc_slot bound;

		if (slot && uwc_linkage_slot(binary, slot, &bound) && bound.kind != UWC_SLOT_ADDRESS)
			call->kind = UWC_CALLS_IMPORT;
		return true;
	}
	segment = uwc_binary_segment(binary, insn->target);
	call->reach = (int32_t)(insn->target - return_vaddr);
	call->kind = uwc_linkage_stub(binary, insn->target, &stub) ? UWC_CALLS_IMPORT
								   : UWC_CALLS_FUNCTION;
	return segment && segment->executable;
}

bool uwc_code_call_at(struct uwc_code *code, const struct uwc_place *place, struct uwc_call *call)
{
	struct uwc_insn insn;
	struct uwc_binary *binary =
		uwc_code_call_before(code, place, 0, &insn) ? uwc_module_lock(place->module) : NULL;
	bool is_call = binary && classify(binary, place->vaddr, &insn, call);

	if (binary)
		uwc_module_unlock(binary);
	return is_call;
}

/* `marks` has a byte more than `bytes`. */
static const struct calls *list_calls(struct uwc_code *code, const struct uwc_place *start,
				      struct uwc_bytes bytes, uint8_t *marks)
{
	const uint8_t *end = marks + bytes.size + 1;
	struct uwc_binary *binary = uwc_module_lock(start->module);
	struct calls *calls;
	size_t most = 0;

	if (!binary)
		return NULL;
	start->arch->mark_call_ends(bytes, marks);
	for (const uint8_t *mark = marks; (mark = memchr(mark, true, end - mark)); mark++)
		most++;
	calls = uwc_memo_add(&code->memo, UWC_ASK_CALLS, start->module, start->vaddr,
			     sizeof(*calls) + most * sizeof(calls->items[0]));
	if (calls) {
		calls->count = 0;
		for (const uint8_t *mark = marks; (mark = memchr(mark, true, end - mark)); mark++) {
			struct uwc_insn insn;

			bytes.size = mark - marks;
			calls->count += start->arch->decode_call_before(bytes, 0, 0, &insn) &&
					classify(binary, bytes.vaddr + bytes.size, &insn,
						 &calls->items[calls->count]);
		}
	}
	uwc_module_unlock(binary);
	return calls;
}

static const struct calls *find_calls(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_range range;

	if (!uwc_code_function(code, place, &range))
		return NULL;

	struct uwc_place start = uwc_place_at(place, range.start);
	size_t size = UWC_MIN(range.end - range.start, MAX_FUNCTION_BYTES);
	const struct calls *calls =
		uwc_memo_find(&code->memo, UWC_ASK_CALLS, start.module, start.vaddr);
	uint8_t *buffer = calls ? NULL : malloc(2 * size + 1);
	struct uwc_binary *binary = buffer ? uwc_module_lock(start.module) : NULL;

	if (binary) {
		/* One read, which spares the cache of blocks. */
		size = uwc_binary_read(binary, start.vaddr, buffer, size);
		uwc_module_unlock(binary);
		calls = list_calls(code, &start, (struct uwc_bytes){ buffer, size, start.vaddr },
				   buffer + size);
	}
	free(buffer);
	return calls;
}

size_t uwc_code_calls_in(struct uwc_code *code, const struct uwc_place *place,
			 const struct uwc_call **calls)
{
	uwc_memo_trim(&code->memo);

	const struct calls *found = find_calls(code, place);

	*calls = found ? found->items : NULL;
	return found ? found->count : 0;
}

bool uwc_code_starts_insn(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_place at =
		uwc_place_at(place, place->vaddr - UWC_MIN(place->vaddr, LEAD_IN_BYTES));
	struct uwc_insn insn;

	while (at.vaddr < place->vaddr)
		at.vaddr += uwc_code_decode(code, &at, &insn) ? insn.length : at.arch->code_align;
	return at.vaddr == place->vaddr;
}
