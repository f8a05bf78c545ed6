/* SPDX-License-Identifier: MIT */
/* Rules from the .eh_frame that a jitdump gives for one piece of code. */
#include "tables/jit/loads.h"
#include "tables/table.h"

/* The data is written as if it followed the code, at the next multiple of this. */
#define EH_FRAME_ALIGN 8
#define MAX_CODE_PADDING 64

/* Writers disagree on the padding, so a lone entry as long as the code starts with it. */
static uint64_t misplacement(struct uwc_table *cfi, struct uwc_range code)
{
	struct uwc_range first = cfi->ops->read(cfi, 0).function;
	uint64_t excess = (first.end - first.start) - (code.end - code.start);

	return cfi->count == 1 && excess <= MAX_CODE_PADDING ? first.start - code.start : 0;
}

bool uwc_jit_load_rule(struct uwc_account *account, const struct uwc_jit_file *table,
		       const struct uwc_jit_load *load, uint64_t addr, struct uwc_row *row)
{
	const struct uwc_arch *arch = uwc_arch_by_elf(table->elf_machine, 8);
	uint64_t code_size = load->range.end - load->range.start, row_end;
	struct uwc_cfi_source source = {
		.arch = arch ? arch : uwc_arch_by_elf(table->elf_machine, 4),
		.is_eh_frame = true,
		.section = { load->body->eh_frame, .size = load->body->eh_frame_size },
		.vaddr = load->range.end + -code_size % EH_FRAME_ALIGN,
	};
	struct uwc_table *cfi =
		source.arch && !table->big_endian ? uwc_table_open_cfi(account, &source) : NULL;

	if (!cfi)
		return false;
	addr += misplacement(cfi, load->range);

	size_t count = uwc_table_count_up_to(cfi, addr);
	bool found = count && addr < cfi->ops->read(cfi, count - 1).function.end &&
		     cfi->ops->rule_at(cfi, count - 1, addr, &row->rule, &row_end);

	row->method = cfi->method;
	uwc_allocated(account, !cfi->account.out_of_memory);
	cfi->ops->destroy(cfi);
	return found;
}
