/* SPDX-License-Identifier: MIT */
/* Comparing the rules of plain FDEs with those that libdw gives. */
#pragma once

#include <dwarf.h>

#include "tables/cfi/libdw_fallback.h"
#include "tables/table.h"
#include "tests/support/check.h"

struct compiled {
	int found;
	uint64_t row_end;
	struct uwc_rule rule;
};

/* libdw lets a row run on past its function, which ends at `end`. */
static inline bool same_row(const struct compiled *ours, const struct compiled *libdws,
			    uint64_t end)
{
	if (ours->found <= 0 || libdws->found <= 0)
		return ours->found == libdws->found;
	return (ours->row_end == libdws->row_end ||
		(ours->row_end >= end && libdws->row_end >= end)) &&
	       memcmp(&ours->rule, &libdws->rule, uwc_rule_size(&ours->rule)) == 0;
}

/* Checks the rows of the FDE at `offset` for as long as they are plain, and counts them. */
static inline size_t check_interpreted_rows(struct uwc_fde_reader *reader, uint64_t offset)
{
	struct uwc_libdw_fallback fallback = { 0 };
	struct compiled ours = { .found = 1 }, libdws;
	const struct uwc_cie *cie;
	struct uwc_fde fde;
	size_t count = 0;

	if (!uwc_fde_read(reader, offset, &fde) || !(cie = uwc_cie_read(reader, fde.cie_offset)) ||
	    !cie->is_interpretable)
		return 0;
	/* Frames with SVE vectors are meant to differ; tests/arm checks them. */
	if (reader->arch->has_vg && (cie->setup.initial.cfa_vg_factor ||
				     memmem(reader->section.data + fde.ops.offset, fde.ops.size,
					    (uint8_t[]){ DW_OP_bregx, UWC_REG_VG }, 2)))
		return 0;

	struct uwc_cfi_setup setup = cie->setup;
	struct uwc_cfi_checkpoint *checkpoints =
		calloc(fde.ops.size / UWC_CHECKPOINT_DISTANCE + 1, sizeof(*checkpoints));
	struct uwc_cfi_program program = { &setup,
					   { reader->section.data + fde.ops.offset, fde.ops.size,
					     fde.range.start },
					   .checkpoints = checkpoints };

	REQUIRE(checkpoints);
	program.checkpoint_count = uwc_cfi_set_checkpoints(&program, checkpoints);
	for (uint64_t vaddr = fde.range.start; vaddr < fde.range.end;
	     vaddr = ours.row_end, count++) {
		ours.row_end = fde.range.end;
		if (!uwc_cfi_interpret(&program, vaddr, &ours.rule, &ours.row_end))
			break;
		libdws.found = uwc_libdw_fallback_rule(&fallback, reader, offset, vaddr,
						       &libdws.rule, &libdws.row_end);
		REQUIRE(same_row(&ours, &libdws, fde.range.end));
	}
	uwc_libdw_fallback_clear(&fallback);
	free(checkpoints);
	return count;
}

#define CODE_START 0x1000
#define MAX_FDE_OPS 1024

/* A CIE as compilers write it, then an FDE with these operations for 64 KiB at CODE_START. */
static inline struct uwc_bytes write_section(const struct uwc_arch *arch, const uint8_t *ops,
					     size_t size, uint8_t section[64 + MAX_FDE_OPS])
{
	uint8_t ra = arch->call_push ? arch->pc : arch->link;
	uint32_t length = 13 + size;
	/* clang-format off */
	const uint8_t head[] = {
		20, 0, 0, 0,  0, 0, 0, 0,  1, 'z', 'R', 0,
		arch->code_align, 0x80 - arch->word_size, ra, 1, DW_EH_PE_udata4,
		DW_CFA_def_cfa, arch->sp, arch->call_push,
		arch->call_push ? DW_CFA_offset | ra : DW_CFA_nop, arch->call_push ? 1 : DW_CFA_nop, 0, 0,
		length & 0xff, length >> 8, 0, 0,  28, 0, 0, 0,  0, CODE_START >> 8, 0, 0,  0, 0, 1, 0,  0
	};
	/* clang-format on */

	memcpy(section, head, sizeof(head));
	memcpy(section + sizeof(head), ops, size);
	return (struct uwc_bytes){ section, sizeof(head) + size, 0 };
}

/* The same check for one such FDE. */
static inline size_t check_interpreted_ops(const struct uwc_arch *arch, const uint8_t *ops,
					   size_t size)
{
	uint8_t section[64 + MAX_FDE_OPS];
	struct uwc_bytes bytes = write_section(arch, ops, size, section);
	struct uwc_fde_reader reader = { arch, true,
					 .section = { .data = bytes.data, .size = bytes.size } };

	return check_interpreted_rows(&reader, 24);
}
