/* SPDX-License-Identifier: MIT */
/*
 * The search goes backwards through the direct calls to a function, and adds up the sizes of the
 * frames that make them. It has found another caller when it is back in the chain, with the same
 * function at the same CFA:
 *
 *      cfa      the chain    another way
 *      0x9000   main         main
 *      0x8f00   ping         export
 *      0x8ef0                encode
 *      0x8ee0   respond      respond      <- the search starts here
 *
 * In a large module it is kept short. It sees only the code around the known caller, reads no
 * symbols, and follows only frames that end where one of the chain's does.
 */
#include "history/other_callers.h"

#include "base/array.h"
#include "code/explorer.h"
#include "code/xrefs.h"

enum {
	MAX_LEVELS = 6,
	MAX_CALLS = 64, /* in one search */
	MAX_INSTRUCTIONS = 2000,
	/* Indexing calls takes about a millisecond for each MiB. */
	MAX_CHEAP_BYTES = 256 << 10,
};

struct search {
	struct uwc_code *code;
	const struct unwcore_frame *frames;
	size_t count;
	bool is_complete;
	struct uwc_pc caller;
	struct uwc_range range; /* of the caller's module: where calls are sought */
	bool is_whole_module;
	size_t calls_left;
	bool is_unsure; /* another way to the frame may have been missed */
};

/* Its `arch` is NULL if there is no code to read. */
static struct uwc_pc pc_of(struct uwc_code *code, const struct unwcore_frame *frame)
{
	bool has_code = frame->module && !(frame->flags & UNWCORE_FRAME_FILE_OFFSET);

	return (struct uwc_pc){
		.arch = has_code ? uwc_module_traits(code->account, frame->module).arch : NULL,
		.module = frame->module,
		.vaddr = frame->vaddr,
		.is_return = frame->flags & UNWCORE_FRAME_RETURN_ADDRESS,
	};
}

/* The tables of a function with a frame pointer do not say where sp is, so its code is emulated. */
static uint64_t emulate_frame_size(struct uwc_code *code, const struct uwc_pc *pc, uint64_t start)
{
	const struct uwc_arch *arch = pc->arch;
	struct uwc_pc entry = uwc_pc_at(pc, start);
	struct uwc_explorer *explorer =
		uwc_explorer_start(code, UWC_EXPLORER_FRAME, &entry, MAX_INSTRUCTIONS);

	while (explorer && uwc_explorer_next(explorer)) {
		const struct uwc_value *sp = uwc_explorer_reg(explorer, arch->sp);

		if (explorer->path.vaddr != pc->vaddr)
			uwc_explorer_step(explorer);
		else if (uwc_value_is_reg(sp, arch->sp) && sp->offset <= 0 &&
			 uwc_is_frame_offset(sp->offset))
			return (uint64_t)(arch->call_push - sp->offset);
		else
			break;
	}
	return 0;
}

/* The bytes from sp to the CFA at a pc of the function at `start`, or 0 if not known. */
static uint64_t frame_size(struct uwc_code *code, const struct uwc_pc *pc, uint64_t start)
{
	struct uwc_row row;

	if (uwc_module_rule(code->account, pc->module, pc->vaddr, &row) &&
	    row.rule.cfa.where == UWC_IS_REG && row.rule.cfa.base == pc->arch->sp)
		return (uint64_t)UWC_MAX(row.rule.cfa.offset, 0);
	return emulate_frame_size(code, pc, start);
}

/* Code that the compiler moved out of a function, as it seldom runs, starts with a frame. */
static bool is_cold_part(struct uwc_code *code, const struct uwc_pc *start)
{
	struct uwc_row row;

	return uwc_module_rule(code->account, start->module, start->vaddr, &row) &&
	       !uwc_same_location(row.rule.cfa,
				  uwc_is_reg(start->arch->sp, start->arch->call_push));
}

/* The chain's frame that has this CFA, or NULL. */
static const struct unwcore_frame *frame_at(const struct search *search, uint64_t cfa)
{
	for (size_t i = 1; i < search->count && search->frames[i].cfa <= cfa; i++)
		if (search->frames[i].cfa == cfa)
			return &search->frames[i];
	return NULL;
}

static bool is_in_function(const struct search *search, const struct unwcore_frame *frame,
			   struct uwc_range function)
{
	return frame->module == search->caller.module && uwc_range_has(function, frame->vaddr - 1);
}

static bool is_in_chain(const struct search *search, struct uwc_range function)
{
	for (size_t i = 0; i < search->count; i++)
		if (is_in_function(search, &search->frames[i], function))
			return true;
	return false;
}

static bool is_known_call(const struct search *search, const struct uwc_pc *call)
{
	struct uwc_insn insn;

	return search->caller.vaddr - call->vaddr <= UWC_MAX_INSN_BYTES &&
	       uwc_code_decode(search->code, call, &insn) &&
	       call->vaddr + insn.length == search->caller.vaddr;
}

static size_t find_calls(const struct search *search, const struct uwc_pc *start, uint64_t *vaddrs,
			 size_t capacity)
{
	if (search->is_whole_module &&
	    uwc_code_executable(search->code, start->module, start->vaddr))
		return uwc_code_callers(search->code, &search->caller, UWC_INDEX_WHOLE_IF_SMALL,
					start, vaddrs, capacity);
	return uwc_code_references(search->code, start, UWC_REFERENCE_CALL, search->range, vaddrs,
				   capacity);
}

static bool has_call_to(struct uwc_code *code, const struct uwc_pc *caller, uint64_t target)
{
	const struct uwc_call *calls;

	for (size_t i = uwc_code_calls_in(code, caller, &calls); i-- > 0;)
		if (calls[i].target == target)
			return true;
	return false;
}

/*
 * Whether the function at `start` could be called in place of a frame of the chain, by a call that
 * the search cannot find: one through a pointer, from another module or from far away.
 */
static bool can_replace(const struct search *search, const struct uwc_pc *start,
			const struct unwcore_frame *frame)
{
	/* With nothing known above it, only a frame of the same size as the caller's is a sign. */
	if (frame + 1 == search->frames + search->count)
		return !search->is_complete && search->count == 2;

	struct uwc_pc caller = pc_of(search->code, frame + 1);
	struct uwc_call call;
	uint64_t direct;

	if (caller.arch != start->arch || !uwc_code_call_at(search->code, &caller, &call))
		return false;
	/* Few functions are called both directly and through pointers. */
	if ((!call.target || call.slot) && !find_calls(search, start, &direct, 1))
		return true;
	return !search->is_whole_module && caller.module == start->module &&
	       has_call_to(search->code, &caller, start->vaddr);
}

/* Whether calls other than the chain's own lead from the chain to a function with this CFA. */
static bool is_reached(struct search *search, const struct uwc_pc *function, uint64_t cfa,
		       unsigned level)
{
	struct uwc_code *code = search->code;
	uint64_t vaddrs[MAX_CALLS];
	size_t count = find_calls(search, function, vaddrs, search->calls_left);

	search->calls_left -= count;
	search->is_unsure |= !search->calls_left;
	for (size_t i = 0; i < count; i++) {
		struct uwc_pc call = uwc_pc_at(&search->caller, vaddrs[i]);
		struct uwc_range bounds;

		if (!level && is_known_call(search, &call))
			continue;

		uint64_t size = uwc_code_function(code, &call, &bounds)
					? frame_size(code, &call, bounds.start)
					: 0;
		const struct unwcore_frame *frame = size ? frame_at(search, cfa + size) : NULL;

		/* Only a full decoder finds the size of a frame that has a frame pointer. */
		if (!size && call.arch->has_partial_decoder)
			return true;
		search->is_unsure |= !level && !size;
		if (!size || (!frame && !search->is_whole_module))
			continue;
		if (frame && is_in_function(search, frame, bounds)) {
			if (level)
				return true;
			search->is_unsure = true;
			continue;
		}
		/* A function whose frame would fit may be called in ways that cannot be seen. */
		search->is_unsure |= !level && frame && !is_in_chain(search, bounds);

		struct uwc_pc start = uwc_pc_at(&call, bounds.start);

		if (is_cold_part(code, &start))
			continue;
		if ((frame && can_replace(search, &start, frame)) ||
		    (level + 1 < MAX_LEVELS && is_reached(search, &start, cfa + size, level + 1)))
			return true;
	}
	return false;
}

enum uwc_other_callers uwc_find_other_callers(struct uwc_code *code,
					      const struct unwcore_frame *frames, size_t count,
					      bool is_complete)
{
	struct search search = { .code = code,
				 .frames = frames,
				 .count = count,
				 .is_complete = is_complete,
				 .caller = pc_of(code, &frames[1]),
				 .calls_left = MAX_CALLS };
	struct uwc_pc callee = pc_of(code, &frames[0]);
	struct uwc_call call;

	if (!callee.arch || callee.arch != search.caller.arch || !callee.arch->scanner ||
	    !uwc_code_call_at(code, &search.caller, &call))
		return UWC_OTHER_CALLERS_UNKNOWN;

	struct uwc_range text = uwc_code_layout(code, search.caller.module)->text;
	/* Whatever it calls, nothing can take the place of the thread's main function. */
	bool is_main = is_complete && count == 2;

	search.range = uwc_code_index_range(code, &search.caller, UWC_INDEX_WHOLE_IF_SMALL);
	search.is_whole_module = search.range.start <= text.start && search.range.end >= text.end;
	search.is_unsure = !is_main && (!call.target || call.slot || !search.is_whole_module);
	if (!search.is_whole_module || callee.module != search.caller.module) {
		/* Other calls go the same way as the known one, such as through its PLT stub. */
		if (!call.target && !call.slot)
			return search.is_unsure ? UWC_OTHER_CALLERS_UNKNOWN
						: UWC_OTHER_CALLERS_NONE;
		callee = uwc_pc_at(&search.caller, call.target ? call.target : call.slot);
	}
	if (is_reached(&search, &callee, frames[0].cfa, 0))
		return UWC_OTHER_CALLERS_FOUND;
	return search.is_unsure ? UWC_OTHER_CALLERS_UNKNOWN : UWC_OTHER_CALLERS_NONE;
}

bool uwc_other_callers_are_cheap(struct uwc_code *code, unwcore_module *module)
{
	if (!module)
		return true;

	struct uwc_range text = uwc_code_layout(code, module)->text;

	return text.end - text.start <= MAX_CHEAP_BYTES;
}
