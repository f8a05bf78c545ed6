/* SPDX-License-Identifier: MIT */
/*
 * A gap can be a whole program, so it is analysed in chunks, each on first use and together with a
 * margin on either side. Only a chunk's own analysis says where functions start inside it.
 */
#include "names/inferred.h"

#include <stdlib.h>

#include "code/partition.h"

#define CHUNK_BYTES (64 << 10)
#define MARGIN_BYTES (32 << 10)
/* A longer function is taken for several. */
#define MAX_CHUNKS_PER_FUNCTION 16
#define SCRATCH_BYTES (1 << 20)

struct chunk {
	struct uwc_range range;
	size_t count;
	struct uwc_range functions[]; /* that overlap it, ascending; the first may start earlier */
};

static void clear_chunks(void *data)
{
	uwc_map_clear(data, free);
}

static void mark_labels(const struct uwc_symtab *table, struct uwc_control_flow *flow)
{
	for (size_t i = UWC_ARRAY_UP_TO(table->labels, flow->range.end - 1);
	     i-- > 0 && table->labels.items[i].start >= flow->range.start;) {
		const struct uwc_code_symbol *label = &table->labels.items[i];
		uint16_t *marks = &flow->marks[label->start - flow->range.start];

		*marks |= UWC_MARK_LABEL;
		if (uwc_label_is_global(label))
			*marks |= UWC_MARK_EXPORTED;
		if (uwc_label_is_function(label))
			*marks |= label->mode ? UWC_MARK_OTHER_MODE : UWC_MARK_BASE_MODE;
	}
}

static void analyse(struct uwc_linkage *linkage, struct uwc_account *scratch, struct uwc_range gap,
		    struct uwc_range range, uwc_ranges *functions)
{
	struct uwc_pc pc = { .arch = linkage->binary->arch, .module = linkage->binary->module };
	struct uwc_control_flow flow = {
		.range = { range.start - UWC_MIN(range.start - gap.start, MARGIN_BYTES),
			   range.end + UWC_MIN(gap.end - range.end, MARGIN_BYTES) }
	};
	struct uwc_code *code = uwc_code_new(scratch, SCRATCH_BYTES);

	flow.marks = calloc(flow.range.end - flow.range.start, sizeof(flow.marks[0]));
	if (uwc_allocated(scratch, code && flow.marks)) {
		for (unsigned kind = 0; kind < UWC_SYMTAB_COUNT; kind++)
			mark_labels(&linkage->symtabs[kind], &flow);
		uwc_partition_code(code, &pc, gap, &flow, functions);
	}
	free(flow.marks);
	free(flow.jumps.items);
	uwc_code_free(code);
}

/* NULL if out of memory. */
static struct chunk *new_chunk(struct uwc_linkage *linkage, struct uwc_range gap,
			       struct uwc_range range)
{
	struct uwc_account scratch = { 0 };
	uwc_ranges found = { 0 };
	struct chunk *chunk = NULL;

	analyse(linkage, &scratch, gap, range, &found);

	size_t first = UWC_ARRAY_UP_TO(found, range.start);
	size_t end = UWC_ARRAY_UP_TO(found, range.end - 1);

	first -= first > 0 && found.items[first - 1].end > range.start;
	if (uwc_allocated(linkage->account, !scratch.out_of_memory))
		chunk = uwc_account_alloc(linkage->account,
					  sizeof(*chunk) + (end - first) * sizeof(range));
	if (chunk) {
		chunk->range = range;
		for (size_t i = first; i < end; i++)
			chunk->functions[chunk->count++] = found.items[i];
	}
	free(found.items);
	return chunk;
}

/* NULL if out of memory. */
static const struct chunk *chunk_at(struct uwc_linkage *linkage, struct uwc_range gap,
				    uint64_t vaddr)
{
	struct uwc_map *chunks = uwc_binary_part(linkage->binary, UWC_PART_INFERRED_FUNCTIONS,
						 sizeof(*chunks), clear_chunks);
	uint64_t start = vaddr - (vaddr - gap.start) % CHUNK_BYTES;
	struct uwc_range range = { start, start + UWC_MIN(gap.end - start, CHUNK_BYTES) };
	struct chunk *chunk = chunks ? uwc_map_find(chunks, start, NULL, NULL) : NULL;

	if (chunk || !chunks)
		return chunk;
	chunks->account = linkage->account;
	chunk = new_chunk(linkage, gap, range);
	if (!chunk || uwc_map_add(chunks, start, chunk))
		return chunk;
	free(chunk);
	return NULL;
}

/* The start of the function that runs into a chunk from before it. */
static uint64_t start_before(struct uwc_linkage *linkage, struct uwc_range gap,
			     const struct chunk *chunk)
{
	for (unsigned steps = 0; steps < MAX_CHUNKS_PER_FUNCTION; steps++) {
		const struct chunk *earlier = chunk_at(linkage, gap, chunk->range.start - 1);

		if (!earlier || earlier->count == 0)
			break;
		chunk = earlier;
		if (chunk->functions[chunk->count - 1].start >= chunk->range.start)
			return chunk->functions[chunk->count - 1].start;
	}
	return chunk->range.start;
}

bool uwc_infer_function(struct uwc_linkage *linkage, struct uwc_range gap, uint64_t vaddr,
			struct uwc_range *function)
{
	const struct chunk *chunk = chunk_at(linkage, gap, vaddr);

	*function = chunk ? chunk->range : gap;
	if (!chunk || !uwc_range_has(chunk->range, vaddr))
		return false;

	size_t count = uwc_count_up_to(chunk->functions, chunk->count, sizeof(*function), vaddr);

	if (count < chunk->count)
		function->end = chunk->functions[count].start;
	if (count == 0)
		return false;

	struct uwc_range found = chunk->functions[count - 1];

	if (vaddr >= found.end) {
		function->start = found.end;
		return false;
	}
	function->start =
		found.start < chunk->range.start ? start_before(linkage, gap, chunk) : found.start;
	function->end = UWC_MIN(found.end, chunk->range.end);
	return true;
}
