/* SPDX-License-Identifier: MIT */
/*
 * The contents of a section, in memory that is filled as it is asked for. Debug sections reach
 * gigabytes, of which a profile needs little, and mapping the file itself would risk SIGBUS.
 */
#pragma once

#include "base/ledger.h"
#include "store/module.h"

#define UWC_PAGE 4096
/* What libelf keeps for an open file with a few dozen sections. */
#define UWC_OPEN_ELF_BYTES 16384

/* A zeroed section is empty. */
struct uwc_section {
	const struct uwc_elf *file;
	struct uwc_ledger *ledger;
	uint64_t file_off;
	uint64_t stored_size;
	uint64_t size;
	uint8_t *data;	  /* zero where it has not been read, and for one byte past the end */
	uint8_t *present; /* a bit for each page */
	uint32_t packing; /* 0, or an ELFCOMPRESS_ value */
	bool whole;
	bool damaged;
	struct uwc_map single_strings; /* in `copies`, by where they would be in `data` */
	struct uwc_arena copies;
};

/* Each describes a section without reading it. False if it lies outside the file or is empty. */
bool uwc_section_at(struct uwc_section *section, const struct uwc_elf *file, uint64_t file_off,
		    uint64_t size);
bool uwc_section_of(struct uwc_section *section, const struct uwc_elf *file, Elf_Scn *scn);

/* Zeroed address space, which costs memory only where it is written. NULL if there is none. */
void *uwc_pages_new(uint64_t size);
void uwc_pages_free(void *pages, uint64_t size);

/* How many bytes of such pages a section needs, in whole pages. */
uint64_t uwc_section_footprint(const struct uwc_section *section);
void uwc_section_attach(struct uwc_section *section, void *pages, struct uwc_ledger *ledger);
/* Frees the strings that were read. The pages are the caller's. */
void uwc_section_close(struct uwc_section *section);

/* Makes these bytes of `data` valid, as far as the section goes. */
bool uwc_section_need(struct uwc_section *section, uint64_t offset, uint64_t size);
/* Those bytes, or NULL if the section lacks any of them. */
const uint8_t *uwc_section_bytes(struct uwc_section *section, uint64_t offset, uint64_t size);
/* The string at `offset`, or NULL. */
const char *uwc_section_string(struct uwc_section *section, uint64_t offset);

/* Calls `visit` on each record of a table in a file, until it returns false or the file ends. */
bool uwc_each_record(const struct uwc_elf *file, uint64_t file_off, uint64_t count, size_t size,
		     bool (*visit)(void *context, const uint8_t *record, uint64_t index),
		     void *context);
/* 4 or 8, or 0 for a file that is not little-endian. */
unsigned uwc_elf_word_size(const struct uwc_elf *file);
/* Sets *debug as uwc_binary_debug_file() does. False if the search ran out of memory. */
bool uwc_debug_file_of(struct uwc_binary *binary, const struct uwc_elf **debug);
