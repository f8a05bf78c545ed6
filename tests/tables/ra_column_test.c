/* SPDX-License-Identifier: MIT */
/* The return address column of aarch64 CFI, which need not be the link register. */
#include <dwarf.h>

#include "tables/table.h"
#include "tests/support/check.h"

/* Compiles a function at 0x1000 whose CIE names `column` and ends with `op` on it. */
static struct uwc_location return_address(uint8_t column, uint8_t op)
{
	/* clang-format off */
	const uint8_t eh_frame[] = {
		20, 0, 0, 0,  0, 0, 0, 0,  1, 'z', 'R', 0,  4, 0x78, column, 1, DW_EH_PE_udata4,
		DW_CFA_def_cfa, 31, 0,  0, 0,  op, op == DW_CFA_nop ? op : column,
		16, 0, 0, 0,  28, 0, 0, 0,  0, 0x10, 0, 0,  16, 0, 0, 0,  0, 0, 0, 0,
		0, 0, 0, 0
	};
	/* clang-format on */
	struct uwc_cfi_source source = { uwc_arch_by_id(UNWCORE_ARCH_AARCH64), .is_eh_frame = true,
					 .section = { .data = eh_frame,
						      .size = sizeof(eh_frame) } };
	struct uwc_table *table = uwc_table_open_cfi(NULL, &source);
	struct uwc_rule rule;
	uint64_t row_end;

	REQUIRE(table);
	REQUIRE(table->ops->rule_at(table, 0, 0x1000, &rule, &row_end) == 1);
	table->ops->destroy(table);
	return rule.ra;
}

static void an_unmentioned_column_holds_the_return_address(void)
{
	for (uint8_t column = 15; column <= UNWCORE_AARCH64_LR; column += 15) {
		struct uwc_location ra = return_address(column, DW_CFA_nop);

		CHECK_EQ(ra.where, UWC_IS_REG);
		CHECK_EQ(ra.base, column);
	}
}

static void an_undefined_link_register_is_a_root(void)
{
	CHECK_EQ(return_address(UNWCORE_AARCH64_LR, DW_CFA_undefined).where, UWC_UNDEFINED);
}

int main(void)
{
	elf_version(EV_CURRENT);
	RUN(an_unmentioned_column_holds_the_return_address);
	RUN(an_undefined_link_register_is_a_root);
	return check_done();
}
