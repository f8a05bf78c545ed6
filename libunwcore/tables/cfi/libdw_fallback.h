/* SPDX-License-Identifier: MIT */
/* Handing one FDE to libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "tables/cfi/fde.h"

/* The last FDE that libdw was given. It is empty when zeroed. */
struct uwc_libdw_fallback {
	uint64_t offset;
	uint8_t *image;
	Elf *elf;
	Dwarf_CFI *cfi;
};

/* As the `rule_at` of struct uwc_table_ops, for the FDE at `offset`. */
bool uwc_libdw_fallback_rule(struct uwc_libdw_fallback *fallback, struct uwc_fde_reader *reader,
			     uint64_t offset, uint64_t vaddr, struct uwc_rule *rule,
			     uint64_t *row_end);
void uwc_libdw_fallback_clear(struct uwc_libdw_fallback *fallback);
