/* SPDX-License-Identifier: MIT */
/* Rules from the .eh_frame that a jitdump gives for its code. */
#include "tables/jit/file.h"
#include "tables/table.h"

#define MAX_CODE_PADDING 64

void uwc_jit_cfi_clear(struct uwc_jit_cfi *last)
{
	if (last->table)
		last->table->ops->destroy(last->table);
	*last = (struct uwc_jit_cfi){ 0 };
}

static struct uwc_table *open_cfi(struct uwc_account *account, struct uwc_jit_cfi *last,
				  const struct uwc_arch *arch, const struct uwc_jit_load *load)
{
	const struct uwc_jit_code *body = load->body;
	struct uwc_cfi_source source = {
		.arch = arch,
		.is_eh_frame = true,
		.section = { body->eh_frame, .size = body->eh_frame_size },
		.vaddr = load->range.start + body->eh_frame_offset,
	};

	if (last->eh_frame != body->eh_frame || last->addr != source.vaddr || last->arch != arch) {
		uwc_jit_cfi_clear(last);
		*last = (struct uwc_jit_cfi){ uwc_table_open_cfi(account, &source), body->eh_frame,
					      arch, source.vaddr };
	}
	return last->table;
}

static bool is_as_long(struct uwc_range entry, struct uwc_range code)
{
	return (entry.end - entry.start) - (code.end - code.start) <= MAX_CODE_PADDING;
}

/* Writers disagree on the padding, so a lone entry as long as the code starts with it. */
static uint64_t misplacement(struct uwc_table *cfi, struct uwc_range code)
{
	if (cfi->count != 1)
		return 0;

	struct uwc_range entry = cfi->ops->read(cfi, 0).function;

	return is_as_long(entry, code) ? entry.start - code.start : 0;
}

bool uwc_jit_load_rule(struct uwc_account *account, struct uwc_jit_cfi *last,
		       const struct uwc_arch *arch, const struct uwc_jit_load *load, uint64_t addr,
		       struct uwc_row *row)
{
	struct uwc_table *cfi = open_cfi(account, last, arch, load);
	bool is_shared = load->body->shares_eh_frame;
	uint64_t row_end;

	if (!cfi)
		return false;
	if (!is_shared)
		addr += misplacement(cfi, load->range);

	size_t count = uwc_table_count_up_to(cfi, addr);
	struct uwc_range entry =
		count ? cfi->ops->read(cfi, count - 1).function : (struct uwc_range){ 0 };
	/* A shared table may be of earlier code, if the piece's own batch came without one. */
	bool is_own =
		!is_shared || (entry.start == load->range.start && is_as_long(entry, load->range));
	bool found = addr < entry.end && is_own &&
		     cfi->ops->rule_at(cfi, count - 1, addr, &row->rule, &row_end);

	row->method = cfi->method;
	uwc_allocated(account, !cfi->account.out_of_memory);
	return found;
}
