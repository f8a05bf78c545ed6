/* SPDX-License-Identifier: MIT */
/*
 * A memory account: how much its owner has allocated, and whether an allocation has failed.
 *
 * This is how a look-up reports a failed allocation. It marks the account and finds nothing, so the
 * code between it and the public call needs no error path. That call then returns
 * UNWCORE_E_NO_MEMORY, and the owner (a binary or a worker) drops all that it has cached, since any
 * of it may rest on the failure.
 *
 * Code that can return UNWCORE_E_NO_MEMORY at once, and counts no bytes, passes NULL for an
 * account.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct uwc_account {
	size_t bytes;
	bool out_of_memory;
};

/* Notes the outcome of an allocation, and returns it. */
static inline bool uwc_allocated(struct uwc_account *account, bool succeeded)
{
	if (account && !succeeded)
		account->out_of_memory = true;
	return succeeded;
}

/* Notes that an allocation of `before` bytes now has `after`. */
static inline void uwc_charge(struct uwc_account *account, size_t before, size_t after)
{
	if (account)
		account->bytes += after - before;
}

/* calloc(), for memory that is freed together with the rest of the account. */
void *uwc_account_alloc(struct uwc_account *account, size_t size);
