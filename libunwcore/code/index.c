/* SPDX-License-Identifier: MIT */
/*
 * A module's calls, jumps and other references to code, by target. A large library has millions and
 * few are ever asked for, so they are not sorted: each goes to the head of a hash chain.
 */
#include "code/index.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"

#define CHUNK_BYTES (UWC_MAX_SCANNED_CODE - UWC_MAX_INSN_BYTES)
#define TAG_BITS 8
#define MAX_LINKS (1 << (32 - TAG_BITS))
#define KINDS (UWC_REFERENCE_ADDRESS + 1)
/* A query gives up after this many links. Only a hostile file has chains of this length. */
#define MAX_CHAIN 262144
#define SHORT_REACH 130

/* The target is not kept: the chain and the tag together determine it. */
struct link {
	uint32_t source; /* from `base` */
	uint32_t next : 32 - TAG_BITS;
	uint32_t tag : TAG_BITS;
};

struct index {
	uint64_t base;
	uint64_t size; /* of the image */
	struct uwc_range text;
	unsigned chain_bits;
	uint32_t *heads;    /* for each kind, 1 << chain_bits */
	struct link *links; /* the first is unused, so that 0 can end a chain */
	size_t count;
	size_t capacity;
};

static void destroy_index(void *data)
{
	struct index *index = data;

	free(index->heads);
	free(index->links);
	free(index);
}

/* Functions are aligned, so the tag is mixed into the low bits to spread them. */
static uint32_t *head_of(const struct index *index, unsigned kind, uint64_t offset)
{
	uint64_t mask = (UINT64_C(1) << index->chain_bits) - 1;

	return &index->heads[(uint64_t)kind << index->chain_bits |
			     ((offset ^ offset >> index->chain_bits) & mask)];
}

/* Goes backwards through the references, as through the chunks, so that each chain ascends. */
static bool add_references(struct index *index, uint64_t vaddr, const struct uwc_reference *found,
			   size_t count)
{
	uint64_t start = vaddr - index->base;

	count = UWC_MIN(count, MAX_LINKS - index->count);
	if (!UWC_RESERVE(index->links, index->capacity, index->count + count))
		return false;
	while (count-- > 0) {
		const struct uwc_reference *reference = &found[count];
		uint64_t target = start + (uint64_t)reference->target;

		if (target >= index->size || reference->offset >= CHUNK_BYTES ||
		    (reference->kind == UWC_REFERENCE_ADDRESS &&
		     !uwc_range_has(index->text, index->base + target)))
			continue;

		uint32_t *head = head_of(index, reference->kind, target);

		index->links[index->count] = (struct link){ .source = start + reference->offset,
							    .next = *head,
							    .tag = target >> index->chain_bits };
		*head = index->count++;
	}
	return true;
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

struct chunk {
	uint8_t bytes[UWC_MAX_SCANNED_CODE];
	struct uwc_reference found[UWC_MAX_SCANNED_CODE];
};

static bool index_range(struct index *index, struct uwc_binary *binary, struct uwc_range range,
			struct chunk *chunk)
{
	for (uint64_t left = (range.end - range.start + CHUNK_BYTES - 1) / CHUNK_BYTES; left--;) {
		struct uwc_bytes code = { chunk->bytes, 0, range.start + left * CHUNK_BYTES };

		code.size = uwc_binary_read(binary, code.vaddr, chunk->bytes,
					    UWC_MIN(range.end - code.vaddr, sizeof(chunk->bytes)));
		if (!add_references(index, code.vaddr, chunk->found,
				    binary->arch->find_references(code, chunk->found)))
			return false;
	}
	return true;
}

static bool fill_index(struct index *index, struct uwc_binary *binary)
{
	struct uwc_range image = { UINT64_MAX, 0 };
	struct chunk *chunk = malloc(sizeof(*chunk));
	uint64_t budget = binary->file->size;

	for (size_t i = 0; i < binary->segment_count; i++)
		widen(&image, binary->segments[i].vaddr, binary->segments[i].file_size);
	index->base = image.start;
	index->size = image.end > image.start ? UWC_MIN(image.end - image.start, INT32_MAX) : 0;
	index->text = find_text(binary);
	while (index->size >> index->chain_bits >> TAG_BITS)
		index->chain_bits++;
	index->heads = calloc((size_t)KINDS << index->chain_bits, sizeof(index->heads[0]));
	index->count = 1;

	bool ok = chunk && index->heads;

	for (size_t i = binary->segment_count; ok && i-- > 0;) {
		const struct uwc_segment *segment = &binary->segments[i];
		struct uwc_range range = { UWC_MAX(segment->vaddr, index->text.start),
					   UWC_MIN(segment->vaddr + segment->file_size,
						   UWC_MIN(index->text.end, index->base + index->size)) };

		if (!segment->executable || range.start >= range.end ||
		    range.end - range.start > budget)
			continue;
		budget -= range.end - range.start;
		ok = index_range(index, binary, range, chunk);
	}
	free(chunk);
	return ok;
}

static const struct index *get_index(struct uwc_binary *binary, const struct uwc_arch *arch)
{
	struct uwc_part *part = &binary->parts[UWC_PART_CALLS];
	struct index *index = part->data;

	if (arch != binary->arch || !arch->find_references || !binary->file)
		return NULL;
	if (index)
		return index;
	index = calloc(1, sizeof(*index));
	if (!index)
		return NULL;
	if (!fill_index(index, binary)) {
		destroy_index(index);
		return NULL;
	}
	*part = (struct uwc_part){ index, destroy_index,
				   sizeof(*index) + index->count * sizeof(index->links[0]) +
					   (KINDS * sizeof(index->heads[0]) << index->chain_bits) };
	return index;
}

size_t uwc_code_references(const struct uwc_place *target, enum uwc_reference_kind kind,
			   uint64_t *vaddrs, size_t capacity)
{
	struct uwc_binary *binary = uwc_module_lock(target->module);
	const struct index *index = binary ? get_index(binary, target->arch) : NULL;
	size_t count = 0;

	if (index && target->vaddr - index->base < index->size) {
		uint64_t offset = target->vaddr - index->base;
		uint32_t at = *head_of(index, kind, offset);

		for (size_t left = MAX_CHAIN; at && count < capacity && left--;
		     at = index->links[at].next)
			if (index->links[at].tag == offset >> index->chain_bits)
				vaddrs[count++] = index->base + index->links[at].source;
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
