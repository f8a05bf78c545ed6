/* SPDX-License-Identifier: MIT */
/*
 * The inside of the store, for the parts that read a module's files.
 *
 * A module is an identity and lives as long as the store. Its contents are a binary, which modules
 * with one build-id share and which can be evicted whenever it is not locked. So: lock, copy what
 * is needed, unlock; and never hold two locks.
 */
#pragma once

#include <gelf.h>

#include "arch/arch.h"
#include "unwcore.h"

/* The store's options, with defaults filled in. They never change. */
const struct unwcore_store_options *uwc_store_options(const unwcore_store *store);
__attribute__((format(printf, 3, 4))) void uwc_log(const unwcore_store *store, uint32_t level,
						   const char *format, ...);

enum uwc_counter {
	UWC_COUNTER_LOADS,
	UWC_COUNTER_EVICTIONS,
	UWC_COUNTER_RULE_HITS,
	UWC_COUNTER_RULE_MISSES,
	UWC_COUNTER_DISK_HITS,
	UWC_COUNTER_DISK_MISSES,
	UWC_COUNTER_DISK_FAILURES,
	UWC_COUNTER_COUNT
};

/* Returns the count before. */
uint64_t uwc_store_count(unwcore_store *store, enum uwc_counter counter);
/* Changes whenever a module that was in use gets other files. */
unsigned uwc_store_generation(const unwcore_store *store);

/* The fields of a module that never change. `id.path` is never NULL. */
struct uwc_identity {
	unwcore_store *store;
	uint32_t serial; /* unique in the store, from 1 */
	struct unwcore_module_id id;
};

static inline const struct uwc_identity *uwc_module_identity(const unwcore_module *module)
{
	return (const struct uwc_identity *)module;
}

/* An open ELF file. libelf reads it on demand and never maps it. */
struct uwc_elf {
	Elf *elf;
	char *path; /* where it was found, or NULL */
	int fd;	    /* -1 if it is in `bytes` */
	const uint8_t *bytes;
	uint64_t size;
	uint32_t build_id_size;
	uint8_t build_id[UNWCORE_MAX_BUILD_ID];
	void (*release)(void *context); /* of the descriptor or the bytes */
	void *context;
	bool owns_fd;
};

/* Each returns 0 or an enum unwcore_error. The first two take over their argument in any case. */
int uwc_elf_from_fd(int fd, const char *path, struct uwc_elf **file);
int uwc_elf_from_heap(void *bytes, size_t size, struct uwc_elf **file);
/* Calls the caller's `release` when the file is closed, or at once on failure. */
int uwc_elf_from_caller(const struct unwcore_file *given, struct uwc_elf **file);
void uwc_elf_close(struct uwc_elf *file);
/* Returns how many of the bytes there were. */
size_t uwc_elf_read(const struct uwc_elf *file, uint64_t file_off, void *buffer, size_t size);
/* The section of this name, also in its .zdebug form, if it has contents. */
Elf_Scn *uwc_elf_section(const struct uwc_elf *file, const char *name);
/* The first program header of this type. */
bool uwc_elf_segment(const struct uwc_elf *file, uint32_t type, GElf_Phdr *header);
/* perf pads shorter build-ids with zeros, and cuts longer ones. */
#define UWC_PERF_ID_SIZE 20
/* Whether the file has this build-id, as it is or in perf's form. */
bool uwc_elf_has_id(const struct uwc_elf *file, const uint8_t *id, size_t size);

/* A PT_LOAD. */
struct uwc_segment {
	uint64_t vaddr;
	uint64_t file_off;
	uint64_t file_size;
	uint32_t executable;
	uint32_t writable;
};

/* What other parts derive from a binary and keep with it until it is evicted. */
enum uwc_part_kind {
	UWC_PART_RULES,
	UWC_PART_SYMBOLS,
	UWC_PART_DWARF,
	UWC_PART_LINKAGE,
	UWC_PART_CALLS,
	UWC_PART_JIT,
	UWC_PART_COUNT
};

struct uwc_part {
	void *data;
	void (*destroy)(void *data); /* runs before the files are closed */
	size_t bytes;		     /* keep it current, libelf's and libdw's heap included */
};

/* The contents of a locked module. */
struct uwc_binary {
	unwcore_module *module;	      /* through which it was locked */
	struct uwc_elf *file;	      /* NULL if there is none, as for JIT and kernel modules */
	const struct uwc_arch *arch;  /* NULL if unknown */
	uint64_t entry;		      /* the ELF entry point, or 0 */
	struct uwc_segment *segments; /* also known without a file, if the disk cache has them */
	size_t segment_count;
	struct uwc_part parts[UWC_PART_COUNT];
	unsigned part_files; /* descriptors that the parts hold themselves */
	/* Set by a look-up that found nothing for lack of memory. Whoever cares clears it first. */
	bool starved;
};

/* Finds and opens the module's file on first use. NULL only if out of memory. */
struct uwc_binary *uwc_module_lock(unwcore_module *module);
/* Charges the parts to the budget, and evicts what exceeds it. */
void uwc_module_unlock(struct uwc_binary *binary);
/* The same, and then uwc_elf_read() of its file, so that no other thread waits for the read. */
size_t uwc_module_unlock_and_read(struct uwc_binary *binary, uint64_t file_off, void *buffer,
				  size_t size);

/* The separate debug file, searched for on first use, or NULL. */
struct uwc_elf *uwc_binary_debug_file(struct uwc_binary *binary);
/* The segment whose file contents hold `vaddr`, or NULL. */
const struct uwc_segment *uwc_binary_segment(const struct uwc_binary *binary, uint64_t vaddr);
/* For an offset that is mapped as code. False if no segment holds it. */
bool uwc_binary_vaddr(const struct uwc_binary *binary, uint64_t file_off, uint64_t *vaddr);
/* Copies bytes of the image, up to the end of their segment. Returns how many there were. */
size_t uwc_binary_read(struct uwc_binary *binary, uint64_t vaddr, void *buffer, size_t size);
