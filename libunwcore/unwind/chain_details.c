/* SPDX-License-Identifier: MIT */
/* Encodes and decodes the details of a stored chain. */
#include "unwind/chain_details.h"

#include "base/array.h"

/* The others describe frames that are in no finished chain. */
#define STORED_FRAME_FLAGS ((UNWCORE_FRAME_STATE - 1) & ~UNWCORE_FRAME_RIVAL)

static uint64_t take(struct uwc_cursor *cursor)
{
	return uwc_take_leb128(cursor, false);
}

static uint32_t take_up_to(struct uwc_cursor *cursor, uint32_t most)
{
	uint64_t number = take(cursor);

	cursor->failed |= number > most;
	return (uint32_t)number;
}

bool uwc_details_read(const void *bytes, size_t size, struct uwc_chain_details *details)
{
	struct uwc_cursor *cursor = &details->runs;

	*cursor = uwc_cursor_over(bytes, size, false);
	details->end = take_up_to(cursor, UNWCORE_END_STRICT);
	details->skew = take_up_to(cursor, UNWCORE_SKEW_LATE);
	details->repair = take_up_to(cursor, UNWCORE_REPAIR_LATER);
	details->skid = take_up_to(cursor, UINT32_MAX) - 1;
	details->dump.arch = take_up_to(cursor, UINT32_MAX);
	details->dump.flags = take_up_to(cursor, UINT32_MAX);
	details->dump.reg_mask = take(cursor);
	details->dump.sp = take(cursor);
	details->dump.size = take_up_to(cursor, UINT16_MAX);

	uint64_t to_top = take(cursor);

	details->stack_top = to_top ? details->dump.sp + to_top : 0;
	return !cursor->failed;
}

bool uwc_details_next_run(struct uwc_chain_details *details, struct uwc_frame_run *run)
{
	struct uwc_cursor *cursor = &details->runs;

	run->count = take(cursor);
	run->method = take_up_to(cursor, UNWCORE_METHOD_STITCHED);
	run->flags = take(cursor) & STORED_FRAME_FLAGS;

	uint64_t cfa = take(cursor);

	run->last_cfa = cfa ? details->dump.sp + cfa - 1 : 0;
	return run->count && run->method != UNWCORE_METHOD_KERNEL && !cursor->failed;
}

static void put_all(struct uwc_le_writer *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		uwc_put_uleb128(out, numbers[i]);
}

void uwc_details_write(struct uwc_le_writer *out, const struct uwc_chain_details *details)
{
	const struct uwc_dump_facts *dump = &details->dump;
	const uint64_t numbers[] = {
		details->end,	 details->skew,
		details->repair, (uint32_t)(details->skid + 1),
		dump->arch,	 dump->flags,
		dump->reg_mask,	 dump->sp,
		dump->size,	 details->stack_top ? details->stack_top - dump->sp : 0
	};

	put_all(out, numbers, UWC_COUNT(numbers));
}

void uwc_details_write_run(struct uwc_le_writer *out, const struct uwc_chain_details *details,
			   struct uwc_frame_run run)
{
	const uint64_t numbers[] = { run.count, run.method, run.flags,
				     run.last_cfa ? run.last_cfa - details->dump.sp + 1 : 0 };

	put_all(out, numbers, UWC_COUNT(numbers));
}
