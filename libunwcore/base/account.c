/* SPDX-License-Identifier: MIT */
/* Allocation that is charged to an account. */
#include "base/account.h"

#include <stdlib.h>

void *uwc_account_alloc(struct uwc_account *account, size_t size)
{
	void *memory = calloc(1, size);

	if (uwc_allocated(account, memory))
		uwc_charge(account, 0, size);
	return memory;
}
