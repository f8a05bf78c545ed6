/* SPDX-License-Identifier: MIT */
/* Finding the instructions that refer to a pc: far ones by the index, near ones by a search. */
#include "code/xrefs.h"

#include "base/array.h"
#include "base/bytes.h"
#include "code/effects.h"

#define SHORT_REACH 130
/* Indexing takes about a millisecond for each MiB. */
#define MAX_WHOLE_BYTES (4 << 20)
#define INDEX_MARGIN_BYTES (64 << 10)

struct uwc_range uwc_code_index_range(struct uwc_code *code, const struct uwc_pc *pc,
				      enum uwc_index_extent extent)
{
	struct uwc_range text = uwc_code_layout(code, pc->module)->text;

	if (extent == UWC_INDEX_WHOLE_IF_SMALL && text.end - text.start <= MAX_WHOLE_BYTES)
		return text;

	uint64_t chunk = pc->vaddr - (pc->vaddr - text.start) % UWC_REFERENCE_CHUNK_BYTES;

	return (struct uwc_range){ chunk - UWC_MIN(chunk, INDEX_MARGIN_BYTES),
				   chunk + UWC_REFERENCE_CHUNK_BYTES + INDEX_MARGIN_BYTES };
}

size_t uwc_code_references(struct uwc_code *code, const struct uwc_pc *target,
			   enum uwc_reference_kind kind, struct uwc_range within, uint64_t *vaddrs,
			   size_t capacity)
{
	struct uwc_reference_query query = { target->vaddr, kind, within };

	return uwc_module_references(code->account, target->module, &query, vaddrs, capacity);
}

/* A short jump ends in a byte that counts from there to its target. */
size_t uwc_code_short_jumps(struct uwc_code *code, const struct uwc_pc *target, uint64_t *vaddrs,
			    size_t capacity)
{
	uint8_t buffer[2 * SHORT_REACH];
	size_t count = 0;

	if (!uwc_code_executable(code, target->module, target->vaddr))
		return 0;

	struct uwc_bytes near = uwc_code_around(code, target, buffer, SHORT_REACH, SHORT_REACH);

	for (size_t at = 1; at < near.size && count < capacity; at++) {
		struct uwc_bytes pair = { near.data + at - 1, 2, near.vaddr + at - 1 };
		struct uwc_pc source = uwc_pc_at(target, pair.vaddr);
		struct uwc_insn insn;

		if (pair.vaddr + pair.size + (uint64_t)uwc_sign_extend(near.data[at], 8) ==
			    target->vaddr &&
		    target->arch->decode(pair, 0, &insn) && insn.flow == UWC_FLOW_JUMP &&
		    !(insn.flags & UWC_INSN_INDIRECT) && uwc_code_starts_insn(code, &source))
			vaddrs[count++] = pair.vaddr;
	}
	return count;
}
