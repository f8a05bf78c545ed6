/* SPDX-License-Identifier: MIT */
/* Rewrites a sample's record, with a plain callchain in place of its registers and its dump. */
#include "input/perfdata/off_cpu.h"
#include "input/rewrite/writer.h"

struct sample_rewriting {
	unwcore_writer *writer;
	const struct uwc_batch_sample *raw;
	struct uwc_sample_parts parts;
	struct uwc_off_cpu_wait wait; /* if the sample is one */
};

/* Past the largest size, bytes are only counted. */
static void put(struct uwc_pending_record *record, const void *bytes, size_t size)
{
	if (record->size + size <= sizeof(record->bytes))
		memcpy(record->bytes + record->size, bytes, size);
	record->size += size;
}

static void put_number(struct uwc_pending_record *record, uint64_t number, size_t size)
{
	uint8_t bytes[sizeof(number)];

	uwc_store_number(bytes, number, size, record->event->big_endian);
	put(record, bytes, size);
}

static void put_recorded(const struct sample_rewriting *rewriting, size_t from, size_t to)
{
	put(&rewriting->writer->pending, rewriting->raw->bytes + from, to - from);
}

static void put_chain(unwcore_writer *writer)
{
	put_number(&writer->pending, writer->chain.count, UWC_WORD);
	put(&writer->pending, writer->chain.entries, writer->chain.count * UWC_WORD);
}

/* Newer versions of perf take an off-CPU sample's chain from its raw bytes. */
static void put_raw_of_wait(const struct sample_rewriting *rewriting)
{
	unwcore_writer *writer = rewriting->writer;
	const struct uwc_sample_parts *parts = &rewriting->parts;
	size_t start = parts->raw_at + sizeof(uint32_t);
	size_t count_at = rewriting->wait.chain - rewriting->raw->bytes - UWC_WORD;
	size_t chain_end = count_at + UWC_WORD * (1 + rewriting->wait.chain_count);
	size_t others = parts->branches_at - start - UWC_WORD * rewriting->wait.chain_count;

	put_number(&writer->pending, others + UWC_WORD * writer->chain.count, sizeof(uint32_t));
	put_recorded(rewriting, start, count_at);
	put_chain(writer);
	put_recorded(rewriting, chain_end, parts->branches_at);
}

static void set_head(struct uwc_pending_record *record, unsigned at, uint64_t number, size_t size)
{
	if (at)
		uwc_store_number(record->bytes + at, number, size, record->event->big_endian);
}

/* perf 6.1 knows nothing of those raw bytes, so the ordinary fields get what they say. */
static void set_head_of_wait(unwcore_writer *writer, const struct uwc_sample_meaning *meaning)
{
	struct uwc_pending_record *record = &writer->pending;
	const struct uwc_perf_event *event = record->event;

	set_head(record, event->period_at, meaning->period, UWC_WORD);
	if (event->tid_at) {
		set_head(record, event->tid_at, (uint32_t)meaning->task.pid, sizeof(uint32_t));
		set_head(record, event->tid_at + sizeof(uint32_t), (uint32_t)meaning->task.tid,
			 sizeof(uint32_t));
	}
	if (writer->chain.count > 1)
		set_head(record, event->ip_at,
			 uwc_load64(writer->chain.entries + UWC_WORD, event->big_endian), UWC_WORD);
}

/* In the one layout that the new attr describes: with an index if it says so, and no counters. */
static void put_branches(const struct sample_rewriting *rewriting)
{
	struct uwc_pending_record *record = &rewriting->writer->pending;
	const struct uwc_sample_parts *parts = &rewriting->parts;
	const uint8_t *index = rewriting->raw->bytes + parts->branches_at + UWC_WORD;

	put_number(record, parts->branch_count, UWC_WORD);
	if (record->event->branch_format & UWC_BRANCH_HW_INDEX)
		put(record,
		    index < parts->branches ? index : (const void *)&(uint64_t){ UINT64_MAX },
		    UWC_WORD);
	put(record, parts->branches, parts->branch_count * UWC_BRANCH_ENTRY_SIZE);
}

/* With the chain that the writer has. */
static void put_record(const struct sample_rewriting *rewriting)
{
	unwcore_writer *writer = rewriting->writer;
	const struct uwc_sample_parts *parts = &rewriting->parts;
	const struct uwc_perf_event *event = rewriting->raw->event;

	writer->pending.event = event;
	writer->pending.size = 0;
	put_recorded(rewriting, 0, parts->chain_at);
	put_chain(writer);
	if (rewriting->raw->is_off_cpu)
		put_raw_of_wait(rewriting);
	else
		put_recorded(rewriting, parts->raw_at, parts->branches_at);
	if (uwc_keeps_branches(event->fields, event->branch_format))
		put_branches(rewriting);
	put_recorded(rewriting, parts->weight_at, parts->interrupt_regs_at);
	put_recorded(rewriting, parts->phys_addr_at, parts->aux_at);
	if (writer->details.size)
		put(&writer->pending, writer->details.bytes, writer->details.size);
}

int uwc_rewrite_sample(unwcore_writer *writer, const struct uwc_batch_sample *raw,
		       struct uwc_given_chain given)
{
	struct sample_rewriting rewriting = { .writer = writer, .raw = raw };
	struct uwc_pending_record *record = &writer->pending;

	if (!uwc_sample_parse(raw->event, raw->bytes, raw->size, &rewriting.parts) ||
	    (raw->is_off_cpu &&
	     !uwc_off_cpu_parse(uwc_sample_raw(raw->event, raw->bytes, &rewriting.parts),
				&rewriting.wait)))
		return UNWCORE_E_DAMAGED;
	/* A first try with no chain shows how much room there is for one. */
	writer->chain.count = writer->details.size = 0;
	put_record(&rewriting);
	if (record->size > UWC_MAX_RECORD_SIZE) {
		record->size = 0;
		return UNWCORE_E_LIMIT;
	}
	uwc_store_chain(writer, raw, &rewriting.parts, given,
			(UWC_MAX_RECORD_SIZE - record->size) / UWC_WORD / (1 + raw->is_off_cpu));
	writer->output.losses.cut_chains += writer->chain.is_cut;
	put_record(&rewriting);
	if (writer->details.error || record->size > UWC_MAX_RECORD_SIZE) {
		record->size = 0;
		return writer->details.error ? writer->details.error : UNWCORE_E_LIMIT;
	}
	set_head(record, UWC_RECORD_HEADER_SIZE - sizeof(uint16_t), record->size, sizeof(uint16_t));
	if (writer->replaces_ids)
		set_head(record, raw->event->id_at, uwc_written_id(writer, raw), UWC_WORD);
	if (raw->is_off_cpu)
		set_head_of_wait(writer, &raw->meaning);
	return 0;
}
