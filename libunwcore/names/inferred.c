/* SPDX-License-Identifier: MIT */
/*
 * A gap can be a whole program, so it is analysed in chunks, each on first use. Only a chunk's own
 * analysis says where functions start inside it. A large gap is cut into blocks of one size, and
 * those into chunks wherever padding shows the start of a function. Beyond the end of a block, the
 * analysis takes in a margin, or as much of it as comes before the next such start. With whole
 * blocks alone, naming scattered addresses of Chromium takes 30 times the CPU.
 */
#include "names/inferred.h"

#include <stdlib.h>

#include "code/partition.h"

#define BLOCK_BYTES (64 << 10)
#define MARGIN_BYTES (32 << 10)
/* A longer function is taken for several. */
#define MAX_CHUNKS_PER_FUNCTION 16
#define SCRATCH_BYTES (1 << 20)

struct chunk {
	struct uwc_range range;
	struct chunk *next; /* of the same block */
	size_t count;
	struct uwc_range functions[]; /* that overlap it, ascending; the first may start earlier */
};

/* What a binary keeps. */
struct inference {
	struct uwc_map blocks; /* the first chunk of each, by the block's start */
	/* For a gap of many blocks this is kept, since their code calls the same functions. */
	struct uwc_code *code;
	struct uwc_account scratch; /* of `code` */
};

static void free_chunks(void *first)
{
	for (struct chunk *chunk = first, *next; chunk; chunk = next) {
		next = chunk->next;
		free(chunk);
	}
}

static void clear_inference(void *data)
{
	struct inference *inference = data;

	uwc_map_clear(&inference->blocks, free_chunks);
	uwc_code_free(inference->code);
}

static bool is_large(struct uwc_range gap)
{
	return gap.end - gap.start > BLOCK_BYTES;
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

/* Adds the functions in and around the chunk of `block` that holds `vaddr`. Returns its range. */
static struct uwc_range analyse(struct uwc_linkage *linkage, struct uwc_code *code,
				struct uwc_range gap, struct uwc_range block, uint64_t vaddr,
				uwc_ranges *functions)
{
	struct uwc_pc pc = { .arch = linkage->binary->arch,
			     .module = linkage->binary->module,
			     .vaddr = vaddr };
	struct uwc_range near = { block.start - UWC_MIN(block.start - gap.start, MARGIN_BYTES),
				  block.end + UWC_MIN(gap.end - block.end, MARGIN_BYTES) };
	struct uwc_control_flow flow = { .range = is_large(gap)
							  ? uwc_narrow_by_padding(code, &pc, near)
							  : near };

	if (flow.range.start > near.start)
		gap.start = flow.range.start;
	if (flow.range.end < near.end)
		gap.end = flow.range.end;
	flow.marks = calloc(flow.range.end - flow.range.start, sizeof(flow.marks[0]));
	if (uwc_allocated(code->account, flow.marks)) {
		for (unsigned kind = 0; kind < UWC_SYMTAB_COUNT; kind++)
			mark_labels(&linkage->symtabs[kind], &flow);
		uwc_partition_code(code, &pc, gap, &flow, functions);
	}
	free(flow.marks);
	free(flow.jumps.items);
	return (struct uwc_range){ UWC_MAX(block.start, flow.range.start),
				   UWC_MIN(block.end, flow.range.end) };
}

/* NULL if out of memory. */
static struct chunk *new_chunk(struct uwc_linkage *linkage, struct uwc_code *code,
			       struct uwc_range gap, struct uwc_range block, uint64_t vaddr)
{
	uwc_ranges found = { 0 };
	struct uwc_range range = analyse(linkage, code, gap, block, vaddr, &found);
	size_t first = UWC_ARRAY_UP_TO(found, range.start);
	size_t end = UWC_ARRAY_UP_TO(found, range.end - 1);
	struct chunk *chunk = NULL;

	first -= first > 0 && found.items[first - 1].end > range.start;
	if (uwc_allocated(linkage->account, !uwc_has_failed(code->account)))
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

/* The same. It keeps the caches of instructions for later only in a binary with a large gap. */
static struct chunk *read_chunk(struct uwc_linkage *linkage, struct inference *inference,
				struct uwc_range gap, struct uwc_range block, uint64_t vaddr)
{
	struct uwc_code *code = inference->code ? inference->code
						: uwc_code_new(&inference->scratch, SCRATCH_BYTES);

	if (!uwc_allocated(linkage->account, code))
		return NULL;
	if (!inference->code && is_large(gap)) {
		inference->code = code;
		uwc_charge(linkage->account, 0, SCRATCH_BYTES);
	}

	struct chunk *chunk = new_chunk(linkage, code, gap, block, vaddr);

	if (inference->code)
		uwc_memo_trim(&code->memo);
	else
		uwc_code_free(code);
	return chunk;
}

/* NULL if out of memory. */
static const struct chunk *chunk_at(struct uwc_linkage *linkage, struct uwc_range gap,
				    uint64_t vaddr)
{
	struct inference *inference = uwc_binary_part(linkage->binary, UWC_PART_INFERRED_FUNCTIONS,
						      sizeof(*inference), clear_inference);
	uint64_t start = vaddr - (vaddr - gap.start) % BLOCK_BYTES;
	struct uwc_range block = { start, start + UWC_MIN(gap.end - start, BLOCK_BYTES) };

	if (!inference)
		return NULL;

	struct chunk *first = uwc_map_find(&inference->blocks, start, NULL, NULL), *chunk;

	for (chunk = first; chunk; chunk = chunk->next)
		if (uwc_range_has(chunk->range, vaddr))
			return chunk;
	inference->blocks.account = linkage->account;
	chunk = read_chunk(linkage, inference, gap, block, vaddr);
	if (chunk && first) {
		chunk->next = first->next;
		first->next = chunk;
	} else if (chunk && !uwc_map_add(&inference->blocks, start, chunk)) {
		free(chunk);
		return NULL;
	}
	return chunk;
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
