/* SPDX-License-Identifier: MIT */
/*
 * The CFI interpreter runs the few operations that compilers write for nearly every function, and
 * leaves the rest to libdw. With libdw alone, a replay without names takes 1.25 times the CPU (the
 * geometric mean over the six recordings of `make bench`).
 */
#pragma once

#include "arch/arch.h"

/* One row. A register in neither mask is unchanged. */
struct uwc_cfi_row {
	uint64_t saved;
	uint64_t undefined;
	struct uwc_location cfa;
	/* In a frame with SVE vectors, these multiples of VG are added to the offsets. */
	int32_t cfa_vg_factor;
	int32_t slot_vg_factor; /* for the registers in `scalable`, which are saved side by side */
	uint64_t scalable;
	int32_t offsets[UWC_MAX_REGS]; /* from the CFA, of those that are saved */
};

struct uwc_cfi_setup {
	const struct uwc_arch *arch;
	uint8_t code_align;
	int8_t data_align;
	uint8_t ra_column; /* below UWC_MAX_REGS */
	struct uwc_cfi_row initial;
};

/* Where a long FDE can be taken up: at the start of a row, as the last one left it. */
struct uwc_cfi_checkpoint {
	uint64_t code_offset;
	uint64_t ops_offset;
	struct uwc_cfi_row row;
};

/* In bytes of operations. */
#define UWC_CHECKPOINT_DISTANCE 256

struct uwc_cfi_program {
	const struct uwc_cfi_setup *cie;
	struct uwc_bytes ops; /* with the vaddr of the function */
	const struct uwc_cfi_checkpoint *checkpoints;
	size_t checkpoint_count;
};

/* Fills up to ops.size / UWC_CHECKPOINT_DISTANCE marks, and returns how many. */
size_t uwc_cfi_set_checkpoints(const struct uwc_cfi_program *fde,
			       struct uwc_cfi_checkpoint *checkpoints);

/* Each of the rest returns false at damage or an operation that it lacks; libdw then tries. */

/* Sets the initial row. */
bool uwc_cfi_run_cie(struct uwc_cfi_setup *cie, struct uwc_bytes ops);
/* Sets the rule at `vaddr`, and lowers *row_end to the start of any next row. */
bool uwc_cfi_interpret(const struct uwc_cfi_program *fde, uint64_t vaddr, struct uwc_rule *rule,
		       uint64_t *row_end);
/* Whether a row with a frame is followed by one without. */
bool uwc_cfi_has_epilogue(const struct uwc_cfi_program *fde);
