/* SPDX-License-Identifier: MIT */
/* tests/walk/frames.elf as a module, and hand-made samples of it. */
#pragma once

#include <endian.h>
#include <limits.h>

#include "tests/support/check.h"
#include "unwcore.h"

#define TEXT_VADDR 0x401000
#define TEXT_FILE_OFF 0x1000
#define TEXT_ADDR UINT64_C(0x7f0000001000)
#define STACK_ADDR UINT64_C(0x7ffe00000000)
#define STACK_WORDS 64
#define MAX_FRAMES 64

/* Offsets in the text. */
enum {
	START = 0x000,
	LEAF = 0x100,
	SAVER = 0x200,
	ON_RBX = 0x300,
	ON_RBP = 0x400,
	TWO_EXITS = 0x500,
	BY_EXPRESSION = 0x600,
	ENDLESS = 0x700,
	CIRCULAR = 0x800,
	TRAMPOLINE = 0x900
};

#define RETURN_TO(function) (TEXT_ADDR + (function) + 0x40)
#define SLOT(index) (STACK_ADDR + UINT64_C(8) * (index))

static const uint8_t frames_id[20] = { 1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
				       11, 12, 13, 14, 15, 16, 17, 18, 19, 20 };

struct image {
	uint8_t bytes[16384];
	size_t size;
};

struct made_sample {
	uint64_t pc;
	uint64_t rbx;
	uint64_t rbp;
	size_t words; /* in the dump; 0 for all */
	uint64_t stack[STACK_WORDS];
};

struct raw_sample {
	struct unwcore_sample sample;
	uint64_t regs[UNWCORE_X86_64_RIP + 1];
	uint64_t stack[STACK_WORDS];
};

struct found_chain {
	struct unwcore_result result;
	struct unwcore_frame frames[MAX_FRAMES];
};

static inline const char *source_path(const char *name)
{
	static char path[PATH_MAX];
	const char *top = getenv("TOP_SRCDIR");

	snprintf(path, sizeof(path), "%s/%s", top ? top : ".", name);
	return path;
}

static inline const char *frames_path(void)
{
	return source_path("tests/walk/frames.elf");
}

/* Reads frames.elf, with `id` in the place of its build-id. */
static inline void read_frames(struct image *image, const uint8_t id[sizeof(frames_id)])
{
	FILE *file = fopen(frames_path(), "rb");

	REQUIRE(file);
	image->size = fread(image->bytes, 1, sizeof(image->bytes), file);
	fclose(file);

	uint8_t *note = memmem(image->bytes, image->size, frames_id, sizeof(frames_id));

	REQUIRE(note);
	memcpy(note, id, sizeof(frames_id));
}

static inline unwcore_module *get_module(unwcore_store *store, const char *path, const uint8_t *id)
{
	struct unwcore_module_id identity = { .size = sizeof(identity),
					      .path = path,
					      .build_id = id,
					      .build_id_size = id ? sizeof(frames_id) : 0 };
	unwcore_module *module = NULL;

	REQUIRE(unwcore_store_get_module(store, &identity, &module) == 0);
	return module;
}

static inline unwcore_space *map_text(unwcore_module *module)
{
	struct unwcore_mapping mapping = { TEXT_ADDR, TEXT_ADDR + 0x1000, TEXT_FILE_OFF, module };
	unwcore_space *space = NULL;

	REQUIRE(unwcore_space_new(&mapping, 1, sizeof(mapping), &space) == 0);
	return space;
}

static inline struct unwcore_sample *make_raw(const struct made_sample *made,
					      struct raw_sample *raw)
{
	for (size_t i = 0; i < STACK_WORDS; i++)
		raw->stack[i] = htole64(made->stack[i]);
	raw->regs[UNWCORE_X86_64_RIP] = made->pc;
	raw->regs[UNWCORE_X86_64_RSP] = STACK_ADDR;
	raw->regs[UNWCORE_X86_64_RBX] = made->rbx;
	raw->regs[UNWCORE_X86_64_RBP] = made->rbp;
	raw->sample = (struct unwcore_sample){
		.size = sizeof(raw->sample),
		.arch = UNWCORE_ARCH_X86_64,
		.regs = raw->regs,
		.reg_mask = 1 << UNWCORE_X86_64_RIP | 1 << UNWCORE_X86_64_RSP |
			    !!made->rbx << UNWCORE_X86_64_RBX | !!made->rbp << UNWCORE_X86_64_RBP,
		.stack = raw->stack,
		.stack_size = 8 * (made->words ? made->words : STACK_WORDS),
	};
	return &raw->sample;
}

static inline int unwind_raw(unwcore_worker *worker, const unwcore_space *space,
			     const struct unwcore_sample *sample, struct found_chain *chain)
{
	chain->result = (struct unwcore_result){ .size = sizeof(chain->result) };
	return unwcore_unwind(worker, space, sample, chain->frames, MAX_FRAMES,
			      sizeof(chain->frames[0]), &chain->result);
}

static inline struct unwcore_request request_for(const unwcore_space *space,
						 const struct unwcore_sample *sample,
						 struct found_chain *chain)
{
	chain->result = (struct unwcore_result){ .size = sizeof(chain->result) };
	return (struct unwcore_request){ .space = space,
					 .sample = sample,
					 .frames = chain->frames,
					 .result = &chain->result,
					 .capacity = MAX_FRAMES,
					 .status = 1 };
}

static inline int unwind_requests(unwcore_worker *worker, struct unwcore_request *requests,
				  size_t count)
{
	return unwcore_unwind_many(worker, requests, count, sizeof(*requests),
				   sizeof(struct unwcore_frame));
}

static inline bool same_chain(const struct found_chain *a, const struct found_chain *b)
{
	size_t count = (size_t)a->result.frame_count + a->result.rival_frame_count;

	return memcmp(a, b, offsetof(struct found_chain, frames) + count * sizeof(a->frames[0])) ==
	       0;
}

static inline int unwind_made(unwcore_worker *worker, const unwcore_space *space,
			      const struct made_sample *made, struct found_chain *chain)
{
	struct raw_sample raw;

	return unwind_raw(worker, space, make_raw(made, &raw), chain);
}

/* leaf, saver, _start. */
static const struct made_sample plain_sample = { TEXT_ADDR + LEAF, .stack = { RETURN_TO(SAVER), 0,
									      RETURN_TO(START) } };

/* Why the plain sample's chain ends. */
static inline uint32_t plain_end(unwcore_worker *worker, const unwcore_space *space)
{
	struct found_chain chain;

	REQUIRE(unwind_made(worker, space, &plain_sample, &chain) == 0);
	return chain.result.end;
}
