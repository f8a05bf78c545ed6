/* SPDX-License-Identifier: MIT */
/* Running the few CFI operations that compilers write for nearly every function. */
#pragma once

#include "arch/arch.h"

/* One row. A register in neither mask is unchanged. */
struct uwc_plain_row {
	uint64_t saved;
	uint64_t undefined;
	struct uwc_location cfa;
	int32_t offsets[UWC_MAX_REGS]; /* from the CFA, of those that are saved */
};

struct uwc_plain_cie {
	const struct uwc_arch *arch;
	uint8_t code_align;
	int8_t data_align;
	uint8_t ra_column; /* below UWC_MAX_REGS */
	struct uwc_plain_row initial;
};

/*
 * Each of these returns false at anything unusual or damaged, which is then for libdw. The `vaddr`
 * of `ops` is the start of their function.
 */

/* Sets the initial row. */
bool uwc_plain_begin(struct uwc_plain_cie *cie, struct uwc_bytes ops);
/* Sets the rule at `vaddr`, and lowers *row_end to the start of any next row. */
bool uwc_plain_rule(const struct uwc_plain_cie *cie, struct uwc_bytes ops, uint64_t vaddr,
		    struct uwc_rule *rule, uint64_t *row_end);
/* Whether a row with a frame is followed by one without. */
bool uwc_plain_has_epilogue(const struct uwc_plain_cie *cie, struct uwc_bytes ops);
