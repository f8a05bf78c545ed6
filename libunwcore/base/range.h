/* SPDX-License-Identifier: MIT */
/* A range of addresses, without its end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct uwc_range {
	uint64_t start;
	uint64_t end;
};

static inline bool uwc_range_has(struct uwc_range range, uint64_t vaddr)
{
	return vaddr >= range.start && vaddr < range.end;
}
