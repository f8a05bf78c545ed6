/* SPDX-License-Identifier: MIT */
/*
 * A module's calls, jumps and other references to code, by target. A large library has millions and
 * few are ever asked for, so each chunk of its code gets a hash table only when a query covers it.
 */
#include "code/index.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/map.h"
#include "code/fixups.h"

#define CHUNK_BYTES (32 << 10)
#define CHAIN_BITS 9
#define KINDS (UWC_REFERENCE_ADDRESS + 1)
#define SHORT_REACH 130
/* Indexing takes about a millisecond for each MiB. */
#define MAX_WHOLE_BYTES (4 << 20)
#define NEIGHBOURHOOD_BYTES (64 << 10)

/* Its addresses count from the start of the chunk. */
struct link {
	int32_t target;
	uint16_t source;
	uint16_t next;
};

struct chunk {
	uint16_t heads[KINDS][1 << CHAIN_BITS];
	struct link links[]; /* the first is unused, so that 0 can end a chain */
};

struct index {
	struct uwc_range text;
	size_t chunk_count;
	struct chunk *chunks[]; /* NULL until it is asked for */
};

static void destroy_index(void *data)
{
	struct index *index = data;

	for (size_t i = 0; i < index->chunk_count; i++)
		free(index->chunks[i]);
	free(index);
}

static size_t chain_of(uint64_t target)
{
	return uwc_mix(target) >> (64 - CHAIN_BITS);
}

static void widen(struct uwc_range *range, uint64_t start, uint64_t size)
{
	range->start = UWC_MIN(range->start, start);
	range->end = UWC_MAX(range->end, start + size);
}

/* An executable segment may hold as much constant data as code, so the sections come first. */
static struct uwc_range find_text(const struct uwc_binary *binary)
{
	struct uwc_range text = { UINT64_MAX, 0 };
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			widen(&text, header.sh_addr, header.sh_size);
	if (text.end)
		return text;
	for (size_t i = 0; i < binary->segment_count; i++)
		if (binary->segments[i].executable)
			widen(&text, binary->segments[i].vaddr, binary->segments[i].file_size);
	return text;
}

/* NULL if out of memory, or if the module cannot be indexed. */
static struct index *get_index(struct uwc_binary *binary, const struct uwc_arch *arch)
{
	struct uwc_part *part = &binary->parts[UWC_PART_CALLS];

	if (!binary->file || !arch || arch != binary->arch || !arch->find_references)
		return NULL;
	if (part->data)
		return part->data;

	struct uwc_range text = find_text(binary);
	uint64_t bytes = text.end > text.start ? UWC_MIN(text.end - text.start, INT32_MAX) : 0;
	size_t count = (bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
	size_t size = sizeof(struct index) + count * sizeof(struct chunk *);
	struct index *index = calloc(1, size);

	if (!index)
		return NULL;
	index->text = (struct uwc_range){ text.start, text.start + bytes };
	index->chunk_count = count;
	*part = (struct uwc_part){ index, destroy_index, size };
	return index;
}

/* Goes backwards through the references, so that each chain ascends. */
static struct chunk *link_references(struct uwc_part *part, uint64_t start,
				     const struct uwc_reference *found, size_t count)
{
	size_t size = sizeof(struct chunk) + (count + 1) * sizeof(struct link);
	struct chunk *chunk = malloc(size);

	if (!chunk)
		return NULL;
	part->bytes += size;
	memset(chunk->heads, 0, sizeof(chunk->heads));
	for (size_t i = count; i > 0; i--) {
		const struct uwc_reference *reference = &found[i - 1];
		uint16_t *head = &chunk->heads[reference->kind]
					      [chain_of(start + (uint64_t)reference->target)];

		chunk->links[i] = (struct link){ reference->target, reference->offset, *head };
		*head = (uint16_t)i;
	}
	return chunk;
}

/* NULL if out of memory. */
static struct chunk *index_chunk(struct uwc_binary *binary, uint64_t start)
{
	struct {
		uint8_t bytes[CHUNK_BYTES + UWC_MAX_INSN_BYTES];
		struct uwc_reference found[CHUNK_BYTES + UWC_MAX_INSN_BYTES];
	} *scratch = malloc(sizeof(*scratch));

	if (!scratch)
		return NULL;

	struct uwc_bytes code = {
		scratch->bytes,
		uwc_binary_read(binary, start, scratch->bytes, sizeof(scratch->bytes)), start
	};
	size_t count = binary->arch->find_references(code, scratch->found);
	struct chunk *chunk;

	while (count && scratch->found[count - 1].offset >= CHUNK_BYTES)
		count--;
	chunk = link_references(&binary->parts[UWC_PART_CALLS], start, scratch->found, count);
	free(scratch);
	return chunk;
}

struct uwc_range uwc_binary_text(struct uwc_binary *binary)
{
	const struct index *index = get_index(binary, binary->arch);

	return index ? index->text : (struct uwc_range){ 0, 0 };
}

struct uwc_range uwc_code_neighbourhood(const struct uwc_place *place)
{
	struct uwc_binary *binary = uwc_module_lock(place->module);
	struct uwc_range range = binary ? uwc_binary_text(binary) : (struct uwc_range){ 0, 0 };

	if (binary)
		uwc_module_unlock(binary);
	if (range.end - range.start <= MAX_WHOLE_BYTES)
		return range;

	uint64_t chunk = place->vaddr - (place->vaddr - range.start) % CHUNK_BYTES;

	return (struct uwc_range){ chunk - UWC_MIN(chunk, NEIGHBOURHOOD_BYTES),
				   chunk + CHUNK_BYTES + NEIGHBOURHOOD_BYTES };
}

size_t uwc_code_references(struct uwc_code *code, const struct uwc_place *target,
			   enum uwc_reference_kind kind, struct uwc_range within, uint64_t *vaddrs,
			   size_t capacity)
{
	struct uwc_binary *binary = uwc_module_lock(target->module);
	struct index *index = binary ? get_index(binary, target->arch) : NULL;
	size_t first = index && within.start > index->text.start
			       ? (within.start - index->text.start) / CHUNK_BYTES
			       : 0;
	size_t chain = chain_of(target->vaddr);
	size_t count = 0;

	for (size_t i = first; index && i < index->chunk_count && count < capacity; i++) {
		uint64_t start = index->text.start + i * CHUNK_BYTES;

		if (start >= within.end)
			break;

		const struct uwc_segment *segment =
			index->chunks[i] ? NULL : uwc_binary_segment(binary, start);

		if (segment && segment->executable &&
		    !(index->chunks[i] = index_chunk(binary, start)))
			code->memo.has_failed = true;

		const struct chunk *chunk = index->chunks[i];

		for (size_t at = chunk ? chunk->heads[kind][chain] : 0; at && count < capacity;
		     at = chunk->links[at].next)
			if (start + (uint64_t)chunk->links[at].target == target->vaddr)
				vaddrs[count++] = start + chunk->links[at].source;
	}
	if (binary)
		uwc_module_unlock(binary);
	return count;
}

/* A short jump ends in a byte that counts from there to its target. */
size_t uwc_code_short_jumps(struct uwc_code *code, const struct uwc_place *target, uint64_t *vaddrs,
			    size_t capacity)
{
	uint8_t buffer[2 * SHORT_REACH];
	size_t count = 0;

	if (!uwc_code_executable(code, target->module, target->vaddr))
		return 0;

	struct uwc_bytes near = uwc_code_around(code, target, buffer, SHORT_REACH, SHORT_REACH);

	for (size_t at = 1; at < near.size && count < capacity; at++) {
		struct uwc_bytes pair = { near.data + at - 1, 2, near.vaddr + at - 1 };
		struct uwc_place source = uwc_place_at(target, pair.vaddr);
		struct uwc_insn insn;

		if (pair.vaddr + pair.size + (uint64_t)uwc_sign_extend(near.data[at], 8) ==
			    target->vaddr &&
		    target->arch->decode(pair, 0, &insn) && insn.flow == UWC_FLOW_JUMP &&
		    !(insn.flags & UWC_INSN_INDIRECT) && uwc_code_starts_insn(code, &source))
			vaddrs[count++] = pair.vaddr;
	}
	return count;
}
