/* SPDX-License-Identifier: MIT */
/*
 * What the third form of a rewritten recording keeps of a chain besides its addresses. These
 * details follow the last field of each sample, where perf does not look. All are ULEB128 numbers:
 *
 *     end, skew, repair, skid + 1                 as in struct unwcore_finished_sample
 *     arch, flags, reg_mask                       as in struct unwcore_sample, before unwinding
 *     sp, size of the dump, stack top - sp        each 0 if not known
 *     count, method, flags, cfa - sp + 1          for each run of user frames, from the leaf on
 *     zeros, up to a multiple of 8 bytes
 *
 * The frames of a run have the same method and flags. The CFA is that of its last frame, or 0 if
 * they have none. That gives the depth of the stack wherever a chain can be cut.
 */
#pragma once

#include "base/bytes.h"
#include "base/le_writer.h"
#include "unwcore.h"

/* What a sample had for unwinding. */
struct uwc_dump_facts {
	uint32_t arch;
	uint32_t flags; /* enum unwcore_sample_flags */
	uint64_t reg_mask;
	uint64_t sp;
	uint64_t size;
};

struct uwc_chain_details {
	uint32_t end, skew, repair, skid;
	struct uwc_dump_facts dump;
	uint64_t stack_top;
	struct uwc_cursor runs; /* only when they are read */
};

struct uwc_frame_run {
	uint64_t count;
	uint16_t method;
	uint16_t flags;
	uint64_t last_cfa;
};

/* False if the bytes are no details, or have values that this version does not know. */
bool uwc_details_read(const void *bytes, size_t size, struct uwc_chain_details *details);
/* False after the last run. */
bool uwc_details_next_run(struct uwc_chain_details *details, struct uwc_frame_run *run);

void uwc_details_write(struct uwc_le_writer *out, const struct uwc_chain_details *details);
void uwc_details_write_run(struct uwc_le_writer *out, const struct uwc_chain_details *details,
			   struct uwc_frame_run run);

/* Of the sample itself, or of the one that its stored chain was unwound from. */
static inline struct uwc_dump_facts uwc_dump_facts_of(const struct unwcore_sample *sample)
{
	struct uwc_chain_details details;

	if (sample->details_size &&
	    uwc_details_read(sample->details, sample->details_size, &details))
		return details.dump;

	int sp = unwcore_arch_sp(sample->arch);

	return (struct uwc_dump_facts){
		.arch = sample->arch,
		.flags = sample->flags,
		.reg_mask = sample->reg_mask,
		.sp = sp >= 0 && sample->reg_mask >> sp & 1 ? sample->regs[sp] : 0,
		.size = sample->stack_size,
	};
}
