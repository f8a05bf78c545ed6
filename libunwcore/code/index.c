/* SPDX-License-Identifier: MIT */
/* A module's calls, jumps and other references to code, by target. */
#include "code/index.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"

#define CHUNK_BYTES (64 * 1024)
#define MAX_INDEXED_SITES (16 << 20)
#define DIGIT_BITS 8
#define DIGITS (1U << DIGIT_BITS)
/* In place of a site: the target's address is spelt out somewhere. */
#define SPELT_OUT UINT32_MAX
/* Below this, a module is position-independent and its instructions hold no addresses. */
#define MIN_FIXED_BASE 0x10000
#define SHORT_REACH 130
/* Decoding from an arbitrary byte falls into step with the instructions within this many. */
#define LEAD_IN_BYTES 64

/* Each key has a target above the address of a site, both as 32 bits from `base`. */
struct index {
	uint64_t base;
	struct uwc_range text;
	uint64_t *keys;
	size_t count;
	size_t capacity;
};

static void destroy_index(void *data)
{
	struct index *index = data;

	free(index->keys);
	free(index);
}

static bool add_key(struct index *index, uint64_t target, uint64_t site)
{
	if (site > UINT32_MAX || target - index->base > UINT32_MAX ||
	    index->count == MAX_INDEXED_SITES)
		return true;
	if (!UWC_RESERVE(index->keys, index->capacity, index->count + 1))
		return false;
	index->keys[index->count++] = (target - index->base) << 32 | site;
	return true;
}

static bool index_branches(struct index *index, struct uwc_binary *binary, struct uwc_bytes chunk)
{
	uint64_t end = chunk.vaddr + CHUNK_BYTES;
	uint64_t target;
	size_t at;

	while ((at = binary->arch->find_branch(chunk, &target)) < chunk.size &&
	       chunk.vaddr + at < end) {
		if (uwc_binary_segment(binary, target) &&
		    !add_key(index, target, chunk.vaddr + at - index->base))
			return false;
		chunk = (struct uwc_bytes){ chunk.data + at + 1, chunk.size - at - 1,
					    chunk.vaddr + at + 1 };
	}
	return true;
}

/* Aligned words cover data, relocations and exported symbols alike. */
static inline bool index_addresses(struct index *index, struct uwc_bytes chunk, size_t width,
				   size_t stride)
{
	size_t end = chunk.size < width ? 0 : UWC_MIN(chunk.size - width + 1, CHUNK_BYTES);
	uint64_t start = index->text.start;
	uint64_t size = index->text.end > start ? index->text.end - start : 0;

	for (size_t at = -chunk.vaddr % stride; at < end; at += stride) {
		uint64_t word = width == 8 ? uwc_le64(chunk.data + at) : uwc_le32(chunk.data + at);

		if (word - start < size && !add_key(index, word, SPELT_OUT))
			return false;
	}
	return true;
}

static bool index_chunk(struct index *index, struct uwc_binary *binary,
			const struct uwc_segment *segment, struct uwc_bytes chunk)
{
	size_t word_size = binary->arch->word_size;

	if (!index_addresses(index, chunk, word_size, word_size))
		return false;
	if (!segment->executable)
		return true;
	return index_branches(index, binary, chunk) &&
	       (index->base < MIN_FIXED_BASE || index_addresses(index, chunk, 4, 1));
}

static struct uwc_range find_text(const struct uwc_binary *binary)
{
	struct uwc_range text = { UINT64_MAX, 0 };

	for (size_t i = 0; i < binary->segment_count; i++) {
		const struct uwc_segment *segment = &binary->segments[i];

		if (segment->executable) {
			text.start = UWC_MIN(text.start, UWC_MAX(segment->vaddr, 1));
			text.end = UWC_MAX(text.end, segment->vaddr + segment->file_size);
		}
	}
	return text;
}

/* A radix sort that leaves each target's sites in the order in which they were found. */
static bool sort_by_target(struct index *index)
{
	uint64_t *from = index->keys, *to = malloc((index->count + 1) * sizeof(*to));
	uint64_t used = 0;

	if (!to)
		return false;
	for (size_t i = 0; i < index->count; i++)
		used |= from[i];
	for (unsigned shift = 32; shift < 64 && used >> shift; shift += DIGIT_BITS) {
		uint32_t next[DIGITS + 1] = { 0 };

		for (size_t i = 0; i < index->count; i++)
			next[(from[i] >> shift) % DIGITS + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			next[digit] += next[digit - 1];
		for (size_t i = 0; i < index->count; i++)
			to[next[(from[i] >> shift) % DIGITS]++] = from[i];
		index->keys = to;
		to = from;
		from = index->keys;
	}
	free(to);
	return true;
}

static bool fill_index(struct index *index, struct uwc_binary *binary)
{
	uint8_t *buffer = malloc(CHUNK_BYTES + UWC_MAX_INSN_BYTES);
	uint64_t budget = binary->file ? binary->file->size : 0;
	bool ok = buffer;

	index->base = binary->segment_count ? binary->segments[0].vaddr : 0;
	index->text = find_text(binary);
	for (size_t i = 0; ok && i < binary->segment_count; i++) {
		const struct uwc_segment *segment = &binary->segments[i];

		for (uint64_t done = 0; ok && budget && done < segment->file_size;
		     done += CHUNK_BYTES) {
			struct uwc_bytes chunk = { .data = buffer, .vaddr = segment->vaddr + done };

			chunk.size = uwc_binary_read(binary, chunk.vaddr, buffer,
						     CHUNK_BYTES + UWC_MAX_INSN_BYTES);
			if (chunk.size == 0)
				break;
			budget -= UWC_MIN(budget, UWC_MIN(chunk.size, CHUNK_BYTES));
			ok = index_chunk(index, binary, segment, chunk);
		}
	}
	free(buffer);
	return ok && sort_by_target(index);
}

static const struct index *get_index(struct uwc_binary *binary, const struct uwc_arch *arch)
{
	struct uwc_part *part = &binary->parts[UWC_PART_CALLS];
	struct index *index = part->data;

	if (index || arch != binary->arch || !arch->find_branch)
		return index;
	index = calloc(1, sizeof(*index));
	if (!index)
		return NULL;
	if (!fill_index(index, binary)) {
		destroy_index(index);
		return NULL;
	}
	*part = (struct uwc_part){ index, destroy_index,
				   sizeof(*index) + index->capacity * sizeof(index->keys[0]) };
	return index;
}

static void fetch_batch(struct uwc_site_cursor *cursor)
{
	struct uwc_binary *binary = uwc_module_lock(cursor->in.module);
	const struct index *index = binary ? get_index(binary, cursor->in.arch) : NULL;
	uint64_t first = index ? cursor->targets.start - index->base : 0;

	cursor->count = cursor->next = 0;
	if (first > 0 && first <= UINT32_MAX) {
		size_t at =
			cursor->seen + uwc_count_up_to(index->keys, index->count,
						       sizeof(index->keys[0]), (first << 32) - 1);

		for (; cursor->count < UWC_SITE_BATCH && at < index->count &&
		       index->base + (index->keys[at] >> 32) < cursor->targets.end;
		     at++) {
			uint32_t site = (uint32_t)index->keys[at];

			cursor->batch[cursor->count++] = (struct uwc_site){
				.vaddr = site == SPELT_OUT ? 0 : index->base + site,
				.target = index->base + (index->keys[at] >> 32)
			};
		}
	}
	cursor->seen += cursor->count;
	if (binary)
		uwc_module_unlock(binary);
}

static void describe(struct uwc_site *site, const struct uwc_insn *insn)
{
	site->length = insn->length;
	site->flow = insn->flow;
	site->indirect = insn->flags & UWC_INSN_INDIRECT;
}

bool uwc_sites_next(struct uwc_code *code, struct uwc_site_cursor *cursor, struct uwc_site *site)
{
	struct uwc_place place;
	struct uwc_insn insn;

	if (cursor->next == cursor->count && cursor->seen % UWC_SITE_BATCH == 0)
		fetch_batch(cursor);
	if (cursor->next == cursor->count)
		return false;
	*site = cursor->batch[cursor->next++];
	place = uwc_place_at(&cursor->in, site->vaddr);
	if (site->vaddr && !uwc_range_has(cursor->undecoded, site->vaddr) &&
	    uwc_code_decode(code, &place, &insn))
		describe(site, &insn);
	return true;
}

bool uwc_site_is_jump(struct uwc_code *code, const struct uwc_place *in,
		      const struct uwc_site *site, uint64_t known)
{
	struct uwc_place at =
		uwc_place_at(in, site->vaddr - UWC_MIN(site->vaddr - known, LEAD_IN_BYTES));
	struct uwc_insn insn;
	bool is_valid = false;

	while (at.vaddr <= site->vaddr) {
		is_valid = uwc_code_decode(code, &at, &insn);
		at.vaddr += is_valid ? insn.length : at.arch->code_align;
	}
	return is_valid && insn.flow == UWC_FLOW_JUMP && at.vaddr == site->vaddr + site->length;
}

/* A short jump ends in a byte that counts from there to its target. */
size_t uwc_short_jumps_to(struct uwc_code *code, const struct uwc_place *in,
			  struct uwc_range function, struct uwc_site *sites, size_t capacity)
{
	struct uwc_place target = uwc_place_at(in, function.start);
	uint8_t buffer[2 * SHORT_REACH];
	struct uwc_bytes near = uwc_code_around(code, &target, buffer, SHORT_REACH, SHORT_REACH);
	size_t count = 0;

	if (!uwc_code_executable(code, in->module, target.vaddr))
		return 0;
	for (size_t at = 1; at < near.size && count < capacity; at++) {
		struct uwc_bytes pair = { near.data + at - 1, 2, near.vaddr + at - 1 };
		struct uwc_insn insn;

		if (pair.vaddr + pair.size + (uint64_t)uwc_sign_extend(near.data[at], 8) !=
			    target.vaddr ||
		    uwc_range_has(function, pair.vaddr) || !in->arch->decode(pair, 0, &insn) ||
		    insn.flow != UWC_FLOW_JUMP || (insn.flags & UWC_INSN_INDIRECT))
			continue;
		sites[count] = (struct uwc_site){ .vaddr = pair.vaddr, .target = target.vaddr };
		describe(&sites[count], &insn);
		count += uwc_site_is_jump(code, in, &sites[count],
					  pair.vaddr > target.vaddr ? target.vaddr : 0);
	}
	return count;
}
