/* SPDX-License-Identifier: MIT */
/* One binary: its files, its segments, and the parts that other layers derive from them. */
#pragma once

#include <stdatomic.h>

#include "arch/arch.h"
#include "base/account.h"
#include "base/range.h"
#include "find/find.h"

/* A PT_LOAD. */
struct uwc_segment {
	uint64_t vaddr;
	uint64_t file_off;
	uint64_t file_size;
	uint32_t executable;
	uint32_t writable;
};

/* Each part is built on first use, and lasts until the binary forgets all of them. */
enum uwc_part_kind {
	UWC_PART_LINKAGE,
	UWC_PART_REFERENCES,
	UWC_PART_RULES,
	UWC_PART_JIT,
	UWC_PART_NAMES,
	UWC_PART_DEMANGLED,
	UWC_PART_INFERRED_FUNCTIONS,
	UWC_PART_GNAT,
	UWC_PART_GO,
	UWC_PART_NAME_INDEX,
	UWC_PART_DWARF,
	UWC_PART_DWARF_WITH_LINES,
	UWC_PART_INDEXING, /* what a cancelled call has left to be freed */
	UWC_PART_COUNT
};

struct uwc_part {
	void *data;
	void (*clear)(void *data);
};

/* What the binaries of one store count together, mostly for struct unwcore_store_counters. */
struct uwc_binary_counters {
	atomic_uint_fast64_t rule_hits;
	atomic_uint_fast64_t rule_misses;
	atomic_uint_fast64_t disk_hits;
	atomic_uint_fast64_t disk_misses;
	atomic_uint_fast64_t disk_failures;
	/* What may be written to the cache on disk before its size has to be measured again. */
	atomic_int_fast64_t spare_disk_bytes;
	atomic_int_fast64_t spare_disk_writes;
};

/* The files that a binary refers to, and that may take long to find. */
enum uwc_related {
	UWC_RELATED_DEBUG,
	UWC_RELATED_DWZ,
	UWC_RELATED_COUNT
};

struct uwc_section;
struct uwc_view;

/* One thread at a time may use it. The store sees to that, and sets the first group of fields. */
struct uwc_binary {
	unwcore_module *module; /* through which it is locked; NULL if it is not the store's */
	const struct unwcore_module_id *id;
	const char *file_path; /* at which that module found the file, or NULL */
	struct uwc_finder *finder;
	struct uwc_binary_counters *counters;
	struct uwc_view *view;
	/* Opens what `referrer` names. After UNWCORE_E_PENDING the question is repeated. */
	int (*open_related)(struct uwc_view *view, enum uwc_related kind,
			    const struct uwc_elf *referrer, struct uwc_elf **file);
	bool awaits_file; /* after that answer, so nothing may take the file for missing */

	struct uwc_elf *file;	      /* NULL if there is none, as for JIT and kernel modules */
	const struct uwc_arch *arch;  /* NULL if unknown */
	uint64_t entry;		      /* the ELF entry point, or 0 */
	struct uwc_segment *segments; /* also known without a file, if the disk cache has them */
	size_t segment_count;

	/* What uwc_binary_forget() drops. */
	struct uwc_account account;
	struct uwc_part parts[UWC_PART_COUNT];
	struct uwc_elf *debug_file;
	bool has_sought_debug_file;
	struct uwc_elf *minidebug;
	bool has_sought_minidebug;
	struct uwc_elf *dwz_file;
	bool has_sought_dwz_file;
	unsigned descriptors; /* of the parts */
};

/*
 * The part of this kind, which starts as `size` zero bytes. NULL if out of memory. `clear` frees
 * what the part points to, while the files are still open.
 */
void *uwc_binary_part(struct uwc_binary *binary, enum uwc_part_kind kind, size_t size,
		      void (*clear)(void *data));
/* The separate debug file, searched for on first use, or NULL. */
struct uwc_elf *uwc_binary_debug_file(struct uwc_binary *binary);
/* The file that has the DWARF: the binary itself, or else its debug file; or NULL. */
const struct uwc_elf *uwc_binary_dwarf_file(struct uwc_binary *binary);
/* The dwz file that the DWARF names, searched for on first use, or NULL. */
const struct uwc_elf *uwc_binary_dwz_file(struct uwc_binary *binary);
/* The file's MiniDebugInfo, decompressed on first use, or NULL. */
struct uwc_elf *uwc_binary_minidebug(struct uwc_binary *binary);
/* Drops the parts and the related files, and starts the account anew. */
void uwc_binary_forget(struct uwc_binary *binary);

/*
 * Fills the segments, the entry point and the architecture from the file. False if out of memory.
 */
bool uwc_binary_read_layout(struct uwc_binary *binary);
/* The segment whose file contents hold `vaddr`, or NULL. */
const struct uwc_segment *uwc_binary_segment(const struct uwc_binary *binary, uint64_t vaddr);
/*
 * The section of code that holds `vaddr`, or the segment if the file has no such sections. If there
 * is none, returns false with a range around `vaddr` that has none. There must be a file.
 */
bool uwc_binary_code_range(const struct uwc_binary *binary, uint64_t vaddr,
			   struct uwc_range *range);
/* For an offset that is mapped as code. False if no segment holds it. */
bool uwc_binary_vaddr(const struct uwc_binary *binary, uint64_t file_off, uint64_t *vaddr);
/* As uwc_section_at(), for at most `size` bytes from `vaddr` to the end of their segment. */
bool uwc_binary_section_at(const struct uwc_binary *binary, struct uwc_section *section,
			   struct uwc_account *account, uint64_t vaddr, uint64_t size);
/* Copies bytes of the image, up to the end of their segment. Returns how many there were. */
size_t uwc_binary_read(struct uwc_binary *binary, uint64_t vaddr, void *buffer, size_t size);
