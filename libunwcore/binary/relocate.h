/* SPDX-License-Identifier: MIT */
/*
 * A kernel module is a relocatable file: its sections all start at 0, and so do the addresses in
 * its symbols and DWARF. It is linked in memory, and can then be read like any other binary.
 *
 *     UWC_MODULE_TEXT       the code whose place is sure, as the kernel lays it out
 *     UWC_MODULE_UNPLACED   all other sections; only a symbol's name can lead to these
 *
 * Indexes of names on disk hold these addresses, so the layout must not change.
 */
#pragma once

#include "elf/file.h"

#define UWC_MODULE_TEXT 0x10000
#define UWC_MODULE_UNPLACED 0x40000000

/* Whether it is relocatable, and has a module's own sections. */
bool uwc_is_kernel_module(const struct uwc_elf *file);
/*
 * Replaces a relocatable file by a linked copy with its code, notes, symbols and DWARF. If that
 * fails, the file is closed. Damage gets a warning in the file's log; if it is only in the DWARF,
 * the copy has none. Returns 0 or an enum unwcore_error.
 */
int uwc_link_kernel_module(struct uwc_elf **file);
