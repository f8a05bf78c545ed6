/* SPDX-License-Identifier: MIT */
/* Opens a core for a reader, and turns its threads into samples. */
#include "input/core/core.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/io.h"
#include "base/sized.h"
#include "input/core/mappings.h"
#include "input/core/signal_fields.h"
#include "input/core/unpack.h"
#include "input/perfdata/reader.h"
#include "store/store.h"

#define EVENT_NAME "core-dump"

struct uwc_core {
	struct uwc_core_contents contents;
	bool owns_fd; /* it is that of a copy */
	bool is_mapped;
	struct uwc_signal_fields signal;
	struct unwcore_memory memory;
};

static int64_t read_memory(void *dump, uint64_t addr, void *buffer, size_t size)
{
	return (int64_t)uwc_core_read(dump, addr, buffer, size);
}

static int open_dump(struct uwc_core *core, struct uwc_recording *recording, const char *spool_dir)
{
	struct uwc_byte_source *input = &recording->streams[0].input;
	struct uwc_core_dump *dump = &core->contents.dump;

	*dump = (struct uwc_core_dump){ .fd = input->fd,
					.size = input->end,
					.problem = &recording->problem };
	input->may_map = false;
	if (uwc_core_needs_copy(input)) {
		dump->fd = uwc_core_unpack(input, spool_dir, dump->problem, &dump->size);
		core->owns_fd = dump->fd >= 0;
	}
	uwc_window_clear(&input->window);
	return dump->fd < 0 ? dump->fd : uwc_core_read_headers(dump);
}

static int check_use(uint32_t flags, struct uwc_problem *problem)
{
	if (flags & UNWCORE_READER_KEEP_RECORDS)
		return uwc_fail(problem, UNWCORE_E_UNSUPPORTED,
				"a core dump has no records to write as perf.data");
	if (flags & UWC_READER_SWITCHES)
		return uwc_fail(problem, UNWCORE_E_UNSUPPORTED,
				"a core dump does not show how long threads ran or waited");
	return 0;
}

static void describe_losses(const struct uwc_core_contents *core)
{
	const struct uwc_core_dump *dump = &core->dump;
	const GElf_Phdr *notes =
		dump->notes.count ? &dump->notes.items[dump->notes.count - 1] : NULL;
	const char *loss = "";

	if (!core->notes.threads.count)
		loss = ", before the registers of any thread";
	else if (notes && notes->p_filesz > dump->size - UWC_MIN(notes->p_offset, dump->size))
		loss = ", inside its notes, so threads may be missing";
	if (dump->size < dump->whole_size)
		uwc_fail(dump->problem, UNWCORE_E_DAMAGED,
			 "at byte %" PRIu64 " of %" PRIu64 ": the core is cut off%s", dump->size,
			 dump->whole_size, loss);
	else if (!core->notes.threads.count)
		uwc_fail(dump->problem, UNWCORE_E_DAMAGED,
			 "the core has no thread of a Linux process");
}

/* An executable stack is no JIT code. */
static void mark_stacks(const struct uwc_core_contents *core)
{
	for (size_t i = 0; i < core->notes.threads.count; i++) {
		uint64_t sp = core->notes.threads.items[i].regs[core->dump.arch->sp];
		struct uwc_core_segment *segment = uwc_core_segment_at(&core->dump, sp);

		if (segment)
			segment->is_stack = true;
	}
}

static int describe_recording(unwcore_reader *reader, const struct uwc_core_contents *core)
{
	struct uwc_header *header = &reader->recording.header;
	struct uwc_provenance *provenance = &reader->tasks.context.dsos.provenance;
	int64_t date = reader->recording.modified;
	uint8_t attr[UWC_ATTR_FIRST_SIZE] = { 0 };
	int error = uwc_header_add_event(header, attr, sizeof(attr), attr, 0);

	if (error)
		return error;
	header->events[0]->name = EVENT_NAME;
	header->metadata.host.machine = provenance->machine = core->dump.arch->name;
	header->metadata.recorder.command = core->notes.arguments;
	/* The file's date is that of its samples, for the doubts about files with no build-id. */
	provenance->recording_end = date;
	provenance->sample_time = date ? UWC_SECOND : 0;
	provenance->wall_clock_offset = date ? date - UWC_SECOND : 0;
	/* If the core lacks its vdso, nothing says that ours is the same. */
	provenance->other_kernel = true;
	return 0;
}

int uwc_core_open(unwcore_reader *reader, const struct unwcore_reader_options *options)
{
	struct uwc_core *core = reader->core = calloc(1, sizeof(*core));

	if (!core)
		return uwc_fail_memory(&reader->recording.problem);

	struct uwc_core_contents *contents = &core->contents;
	struct uwc_core_notes *notes = &contents->notes;
	int error = open_dump(core, &reader->recording, options->spool_dir);

	if (!error)
		error = check_use(options->flags, contents->dump.problem);
	if (!error)
		error = uwc_core_read_notes(&contents->dump, notes);
	if (!error)
		error = uwc_core_find_images(&contents->dump, notes->auxv.page_size,
					     &contents->images);
	if (!error && notes->threads.count)
		error = uwc_core_take_exe(contents, &reader->store->finder, options->exe);
	if (error)
		return error;
	describe_losses(contents);
	mark_stacks(contents);
	uwc_describe_signal(&notes->signal, &core->signal);
	core->memory = (struct unwcore_memory){ .size = sizeof(core->memory),
						.read = read_memory,
						.context = &contents->dump };
	return describe_recording(reader, contents);
}

void uwc_core_close(struct uwc_core *core)
{
	if (!core)
		return;
	if (core->owns_fd)
		close(core->contents.dump.fd);
	uwc_core_dump_clear(&core->contents.dump);
	uwc_core_notes_clear(&core->contents.notes);
	free(core->contents.images.items);
	free(core->contents.exe_path);
	free(core);
}

bool uwc_core_fill(unwcore_reader *reader, unwcore_batch *batch)
{
	struct uwc_core *core = reader->core;
	const struct uwc_core_notes *notes = &core->contents.notes;
	struct uwc_task_state task;

	if (reader->samples == notes->threads.count)
		return false;

	int error = core->is_mapped ? 0 : uwc_core_map_process(&core->contents, &reader->tasks);

	core->is_mapped = !error;
	if (!error)
		error = uwc_tasks_state(&reader->tasks,
					(struct uwc_task_id){ notes->pid, notes->pid }, 0, &task);
	if (error == UNWCORE_E_NO_MEMORY && uwc_interruption() == UNWCORE_E_PENDING)
		return true;
	if (error) {
		uwc_reader_check(reader, error, "a mapping");
		return false;
	}
	batch->core = core;
	batch->first_thread = reader->samples;
	for (; reader->samples < notes->threads.count && !uwc_batch_is_full(batch);
	     reader->samples++)
		uwc_batch_add_task(batch, &task);
	return reader->samples < notes->threads.count;
}

int uwc_core_get_sample(const unwcore_batch *batch, size_t index, struct unwcore_record *record,
			struct unwcore_sample *sample)
{
	const struct uwc_core *core = batch->core;
	const struct uwc_core_dump *dump = &core->contents.dump;
	const struct uwc_task_state *task = &batch->samples[index].task;
	size_t number = batch->first_thread + index;
	const struct uwc_core_thread *thread = &core->contents.notes.threads.items[number];
	const struct uwc_core_segment *stack =
		uwc_core_segment_at(dump, thread->regs[dump->arch->sp]);
	struct unwcore_record metadata = { .size = sizeof(metadata),
					   .period = 1,
					   .thread = number + 1,
					   .pid = core->contents.notes.pid,
					   .tid = thread->tid,
					   .cpu = UNWCORE_CPU_UNKNOWN,
					   .comm = task->comm,
					   .space = task->snapshot->space,
					   .stack_top = stack ? stack->end : 0 };
	struct unwcore_sample state = { .size = sizeof(state),
					.arch = dump->arch->id,
					.regs = thread->regs,
					.reg_mask = thread->reg_mask,
					.ip = thread->regs[dump->arch->pc],
					.kernel_space = task->kernel->space,
					.memory = &core->memory };

	if (number == 0 && core->signal.count) {
		metadata.field_text = core->signal.text;
		metadata.fields = core->signal.fields;
		metadata.field_count = core->signal.count;
		metadata.field_stride = sizeof(core->signal.fields[0]);
	}

	int error = sample ? uwc_sized_copy(sample, &state, sizeof(state)) : 0;

	return error || !record ? error : uwc_sized_copy(record, &metadata, sizeof(metadata));
}
