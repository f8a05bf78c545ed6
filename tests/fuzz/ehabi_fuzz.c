/* SPDX-License-Identifier: MIT */
/* Any bytes as an entry of .ARM.exidx and its data. */
#include <stdlib.h>

#include "arch/arm/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t entry_size = uwc_arm_ehabi.entry_size;
	struct uwc_bytes index = { data, size, 0x1000 };
	struct uwc_rule rule;

	if (size < entry_size)
		return 0;
	uwc_arm_ehabi.entry_start(index, 0);
	if (uwc_arm_ehabi.entry_rule(index, 0,
				     (struct uwc_bytes){ data + entry_size, size - entry_size,
							 uwc_arm_ehabi.entry_data(index, 0) },
				     &rule) &&
	    (rule.slot_count > UWC_RULE_SLOTS || rule.cfa.base >= ARM_REGS))
		abort();
	return 0;
}
