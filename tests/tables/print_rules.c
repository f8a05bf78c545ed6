/* SPDX-License-Identifier: MIT */
/* print_rules ELF: for each vaddr on standard input, its rule in the notation of readelf -wF. */
#include "store/lock.h"
#include "tables/rules.h"
#include "tests/support/frames.h"

static void print_location(const char *name, struct uwc_location location,
			   const struct uwc_arch *arch)
{
	if (location.where == UWC_AT_CFA)
		printf(" %s=c%+d", name, location.offset);
	else if (location.where == UWC_IS_REG)
		printf(" %s=%s%+d", name, arch->reg_names[location.base], location.offset);
	else if (location.where != UWC_EXPR_OP)
		printf(" %s=%s", name, location.where == UWC_UNDEFINED ? "u" : "exp");
}

int main(int argc, char **argv)
{
	unwcore_store *store;
	char line[32];

	REQUIRE(argc == 2 && unwcore_store_new(NULL, &store) == 0);

	struct uwc_binary *binary = uwc_module_lock(get_module(store, argv[1], NULL));

	REQUIRE(binary && binary->arch);
	while (fgets(line, sizeof(line), stdin)) {
		struct uwc_row row;

		if (uwc_rules_find(binary, strtoull(line, NULL, 16), &row) > 0) {
			printf("start=%" PRIx64, row.function.start);
			print_location("CFA", row.rule.cfa, binary->arch);
			print_location("ra", row.rule.ra, binary->arch);
			for (size_t i = 0; i < row.rule.slot_count; i++)
				if (row.rule.slots[i].where == UWC_AT_CFA)
					print_location(
						binary->arch->reg_names[row.rule.slots[i].reg],
						row.rule.slots[i], binary->arch);
		}
		putchar('\n');
	}
	uwc_module_unlock(binary);
	unwcore_store_free(store);
	return 0;
}
