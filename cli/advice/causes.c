/* SPDX-License-Identifier: MIT */
/*
 * While a recording is read, chains are counted in groups with the same circumstances. At the end
 * each group gets its advice, and groups with the same words become one cause.
 */
#include "cli/advice/causes.h"

#include <stdlib.h>

#include "arch/arch.h"
#include "cli/errors.h"
#include "store/module.h"

/* Below one failure in so many samples of a process's JIT code, its frame pointers are kept. */
#define RARE_IN_JIT 10
/* Without --user-regs a sample has at least these: on x86_64, an NMI in the kernel lacks five. */
#define LEAST_DEFAULT_REGISTERS 12

struct flawed_chains {
	struct circumstances circumstances;
	const struct uwc_frame_location *place; /* of the first chain's flaw, or NULL */
	uint32_t event;
	int32_t pid;
	struct tally tally;
};

/* A CPU may have fewer than that in all. Its numbers then run from 0 to the pc's without a gap. */
static bool has_few_registers(uint64_t reg_mask)
{
	bool is_whole = reg_mask && !(reg_mask & (reg_mask + 1));

	return __builtin_popcountll(reg_mask) < LEAST_DEFAULT_REGISTERS && !is_whole;
}

struct module_facts {
	size_t recording; /* the one that they hold for, counted from 1 */
	enum runtime runtime;
	int32_t noticed_pid; /* the last process that was seen to have this runtime */
	/* For JIT code, which is a module for each process: */
	enum runtime runtime_by_thread; /* by the name of the first thread to be sampled there */
	uint64_t leaves;
	uint64_t short_chains;
};

static struct module_facts *learn_facts(struct causes *causes,
					const struct uwc_frame_location *place)
{
	EXTEND(causes->modules, (size_t)place->module_info->index + 1);

	struct module_facts *facts = &causes->modules.items[place->module_info->index];

	*facts = (struct module_facts){ .recording = causes->recording + 1,
					.runtime = runtime_of_module(place) };
	return facts;
}

static inline struct module_facts *facts_of(struct causes *causes,
					    const struct uwc_frame_location *place)
{
	size_t index = place->module_info->index;

	return index < causes->modules.count &&
			       causes->modules.items[index].recording > causes->recording
		       ? &causes->modules.items[index]
		       : learn_facts(causes, place);
}

static bool is_jit(const struct uwc_frame_location *place)
{
	return place && place->module_info->kind == UNWCORE_MODULE_JIT;
}

/* JIT code does not say what made it, but other frames of its process lie in the runtime. */
static inline enum runtime notice_runtime(struct causes *causes, int32_t pid,
					  const struct uwc_frame_location *place)
{
	struct module_facts *facts = facts_of(causes, place);
	enum runtime runtime = facts->runtime;

	if (!runtime || facts->noticed_pid == pid)
		return runtime;
	facts->noticed_pid = pid;

	enum runtime *known = uwc_map_find(&causes->runtime_by_pid, (uint32_t)pid, NULL, NULL);

	if (!known) {
		known = allocate(1, sizeof(*known));
		must_allocate(uwc_map_add(&causes->runtime_by_pid, (uint32_t)pid, known));
	}
	*known = runtime;
	return runtime;
}

/* What a chain that came without a dump shows as a whole. All are zero for any other. */
struct recorded_shape {
	uint32_t frames; /* that count against the kernel's limit */
	bool has_jit_frames;
	bool ends_at_starter;
};

static struct recorded_shape survey_recorded_chain(struct causes *causes,
						   const struct uwc_replay_sample *sample)
{
	const struct unwcore_frame *last = &sample->frames[sample->frame_count - 1];
	struct recorded_shape shape = { .ends_at_starter = last->flags & UNWCORE_FRAME_STARTER };
	uint32_t user_frames = 0;

	causes->recorded_chains += last->method == UNWCORE_METHOD_RECORDED;
	causes->converted_chains += !!(last->flags & UNWCORE_FRAME_CONVERTED);
	causes->lone_user_leaves +=
		sample->end == UNWCORE_END_NO_STACK && last->method == UNWCORE_METHOD_SAMPLE;
	for (size_t i = 0; sample->end != UNWCORE_END_COMPLETE && i < sample->frame_count; i++) {
		uint16_t method = sample->frames[i].method;

		shape.frames += method != UNWCORE_METHOD_INFERRED;
		if (method == UNWCORE_METHOD_KERNEL)
			continue;
		user_frames += method != UNWCORE_METHOD_INFERRED;
		shape.has_jit_frames |= is_jit(sample->locations[i]);
		notice_runtime(causes, sample->record.pid, sample->locations[i]);
	}
	/* A deferred user chain has the limit to itself. */
	if (user_frames == DEFAULT_MAX_STACK)
		shape.frames = user_frames;
	return shape;
}

static uint64_t append_bits(uint64_t key, unsigned bits, uint64_t value)
{
	return key << bits | (value & ((UINT64_C(1) << bits) - 1));
}

static enum runtime runtime_of_process(const struct causes *causes, int32_t pid)
{
	const enum runtime *known =
		uwc_map_find(&causes->runtime_by_pid, (uint32_t)pid, NULL, NULL);

	return known ? *known : RUNTIME_NONE;
}

enum runtime causes_runtime_of_jit(struct causes *causes, const struct uwc_frame_location *place)
{
	enum runtime runtime =
		runtime_of_process(causes, (int32_t)uwc_module_identity(place->module)->id.pid);

	return runtime ? runtime : facts_of(causes, place)->runtime_by_thread;
}

static bool has_stack(const struct uwc_replay_sample *sample)
{
	return sample->dump_bytes || sample->event->is_core_dump;
}

static struct tally tally_of(const struct causes *causes, const struct uwc_replay_sample *sample)
{
	return (struct tally){ 1, causes->recording, sample->number, sample->is_stored };
}

/* `count` frames come before the flaw. */
static void add_flaw(struct causes *causes, const struct uwc_replay_sample *sample, enum flaw flaw,
		     size_t count, struct recorded_shape shape)
{
	const struct uwc_frame_location *place = count ? sample->locations[count - 1] : NULL;
	uint32_t end = flaw == FLAW_END ? sample->end : UNWCORE_END_COMPLETE;
	bool has_sp = sample->sp, has_dump = has_stack(sample), has_skew = sample->skew;
	bool has_user_frames = count && sample->frames[count - 1].method != UNWCORE_METHOD_KERNEL;
	enum runtime runtime =
		has_dump ? RUNTIME_NONE : runtime_of_process(causes, sample->record.pid);
	uint64_t key = place ? place->module_info->index + 1 : 0;

	key = append_bits(key, 12, sample->record.event);
	key = append_bits(key, 13, shape.frames);
	key = append_bits(key, 5, end);
	key = append_bits(key, 3, runtime);
	key = append_bits(key, 2, flaw);
	key = append_bits(key, 1, has_sp);
	key = append_bits(key, 1, has_dump);
	key = append_bits(key, 1, has_skew);
	key = append_bits(key, 1, has_user_frames);
	key = append_bits(key, 1, shape.has_jit_frames);
	key = append_bits(key, 1, shape.ends_at_starter);

	struct flawed_chains *group = uwc_map_find(&causes->groups_by_key, key, NULL, NULL);

	if (!group) {
		group = allocate(1, sizeof(*group));
		*group = (struct flawed_chains){
			.circumstances = { .flaw = flaw,
					   .end = end,
					   .module = place && place->module ? place->module_info
									    : NULL,
					   .runtime = runtime,
					   .has_jit_frames = shape.has_jit_frames,
					   .ends_in_start_up =
						   shape.ends_at_starter && flaw == FLAW_END,
					   .has_user_frames = has_user_frames,
					   .recorded_frames = shape.frames,
					   .has_sp = has_sp,
					   .has_dump = has_dump,
					   .is_stored = sample->is_stored,
					   .has_skew = has_skew,
					   .has_few_registers = has_few_registers(sample->reg_mask),
					   .was_unwound = sample->flags & UNWCORE_SAMPLE_UNWOUND },
			.place = place,
			.event = sample->record.event,
			.pid = sample->record.pid,
		};
		if (place && !runtime)
			group->circumstances.runtime =
				is_jit(place) ? runtime_of_name(sample->record.comm)
					      : facts_of(causes, place)->runtime;
		must_allocate(UWC_ARRAY_ADD(NULL, causes->groups, group) &&
			      uwc_map_add(&causes->groups_by_key, key, group));
	}
	tally_add(&group->tally, tally_of(causes, sample));
	if (flaw == FLAW_END && is_jit(place)) {
		facts_of(causes, place)->short_chains++;
		for (size_t i = 0; i < count; i++)
			notice_runtime(causes, sample->record.pid, sample->locations[i]);
	}
}

void causes_add(struct causes *causes, const struct uwc_replay_sample *sample,
		struct chain_marks marks)
{
	struct tally one = tally_of(causes, sample);
	size_t count = sample->frame_count;
	enum runtime runtime = RUNTIME_NONE;
	struct recorded_shape shape = { 0 };

	if (count && !has_stack(sample))
		shape = survey_recorded_chain(causes, sample);
	if (count) {
		causes->has_kernel_samples |= sample->frames[0].method == UNWCORE_METHOD_KERNEL;

		struct module_facts *leaf = facts_of(causes, sample->locations[0]);

		if (!leaf->leaves++ && is_jit(sample->locations[0]))
			leaf->runtime_by_thread = runtime_of_name(sample->record.comm);
		if (leaf->runtime)
			notice_runtime(causes, sample->record.pid, sample->locations[0]);
		runtime = notice_runtime(causes, sample->record.pid, sample->locations[count - 1]);
	}
	if (sample->sp && !causes->is_core_dump)
		short_dumps_add(&causes->dumps, sample, one, runtime == RUNTIME_GO);
	if (marks.gap < count)
		add_flaw(causes, sample, FLAW_GAP, marks.gap, shape);
	/* More than start-up frames are missing from a chain with a gap, and that is its cause. */
	if ((sample->end == UNWCORE_END_TRUNCATED && !causes->is_core_dump) ||
	    (shape.ends_at_starter && marks.gap < count))
		return;
	if (sample->end != UNWCORE_END_COMPLETE)
		add_flaw(causes, sample, FLAW_END, count, shape);
	else if (marks.guess < count && sample->frames[marks.guess].method == UNWCORE_METHOD_SCAN)
		add_flaw(causes, sample, FLAW_SCAN, marks.guess, shape);
	else if (marks.guess < count &&
		 sample->frames[marks.guess].method == UNWCORE_METHOD_INFERRED)
		add_flaw(causes, sample, FLAW_INFERRED, marks.guess, shape);
}

/* Takes over the text. */
static void add_cause(struct causes *causes, const char *reason, struct uwc_text *advice,
		      struct tally tally)
{
	struct cause cause = { reason, must_string(advice), tally };
	struct uwc_text words = { 0 };

	uwc_text_printf(&words, "%s: %s", reason, cause.advice);

	uint32_t index = uwc_intern(&causes->by_words, must_string(&words), words.size);

	must_allocate(!causes->by_words.out_of_memory);
	uwc_text_free(&words);
	if (index < causes->all.count) {
		tally_add(&causes->all.items[index].tally, tally);
		uwc_text_free(advice);
	} else {
		must_allocate(UWC_ARRAY_ADD(NULL, causes->all, cause));
	}
}

static const char *reason_of(const struct circumstances *chains)
{
	switch (chains->flaw) {
	case FLAW_SCAN:
		return unwcore_method_name(UNWCORE_METHOD_SCAN);
	case FLAW_INFERRED:
		return unwcore_method_name(UNWCORE_METHOD_INFERRED);
	case FLAW_GAP:
		return "gap";
	default:
		return unwcore_end_name(chains->end);
	}
}

static bool lacks_decoder(const unwcore_reader *reader)
{
	struct unwcore_reader_info info = { .size = sizeof(info) };

	must(unwcore_reader_get_info(reader, &info));

	const struct uwc_arch *arch = uwc_arch_by_machine(info.machine);

	return arch && arch->has_partial_decoder;
}

/* Adds what is known only once the whole recording has been read. */
static void complete_group(struct causes *causes, struct flawed_chains *group,
			   const unwcore_reader *reader)
{
	struct circumstances *chains = &group->circumstances;
	struct unwcore_event event = { .size = sizeof(event) };

	must(unwcore_reader_get_event(reader, group->event, &event));
	chains->lacks_decoder = lacks_decoder(reader);
	chains->is_precise = event.precise_ip;
	chains->event_has_dumps = event.dump_size;
	chains->event_has_chains = event.flags & UNWCORE_EVENT_CALLCHAIN;
	chains->has_kernel_samples = causes->has_kernel_samples;
	chains->max_stack = event.max_stack ? event.max_stack : DEFAULT_MAX_STACK;
	chains->lacks_user_chains = causes->lone_user_leaves > causes->recorded_chains;
	/* A converted chain that is very short cannot be recognised, and junk can pass for one. */
	chains->was_unwound |= causes->converted_chains > causes->recorded_chains / 2;
	chains->ends_in_start_up = chains->ends_in_start_up && is_start_up_code(group->place);
	if (chains->ends_in_start_up)
		causes->start_up_chains += group->tally.chains;
	if (is_jit(group->place)) {
		const struct module_facts *facts = facts_of(causes, group->place);
		enum runtime runtime = runtime_of_process(causes, group->pid);

		if (runtime)
			chains->runtime = runtime;
		chains->is_rare_in_jit = facts->short_chains * RARE_IN_JIT < facts->leaves;
	} else if (chains->module && chains->module->problem) {
		struct unwcore_module_info info = { .size = sizeof(info) };

		must(unwcore_module_get_info(group->place->module, &info));
		chains->binary_status = info.status;
	}
}

void causes_end_recording(struct causes *causes, const unwcore_reader *reader,
			  const struct recorder *recorder)
{
	for (size_t i = causes->groups.count - causes->groups_by_key.count;
	     i < causes->groups.count; i++) {
		causes->groups.items[i]->circumstances.recorder = *recorder;
		complete_group(causes, causes->groups.items[i], reader);
	}
	short_dumps_end_recording(&causes->dumps, recorder->is_unwcore);
	uwc_map_clear(&causes->groups_by_key, NULL);
	uwc_map_clear(&causes->runtime_by_pid, free);
	causes->has_kernel_samples = false;
	causes->recorded_chains = causes->converted_chains = causes->lone_user_leaves = 0;
	causes->recording++;
}

static void add_short_dumps(struct causes *causes, const char *reason, const struct tally *tallies)
{
	for (enum short_dump kind = 0; kind < SHORT_DUMP_KINDS; kind++) {
		struct uwc_text advice = { 0 };

		if (!tallies[kind].chains)
			continue;
		advise_on_short_dumps(kind, &causes->dumps.totals, &advice);
		add_cause(causes, reason, &advice, tallies[kind]);
	}
}

static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	int order = strcmp(a->reason, b->reason);

	if (a->tally.chains != b->tally.chains)
		return a->tally.chains < b->tally.chains ? 1 : -1;
	return order ? order : strcmp(a->advice, b->advice);
}

void causes_finish(struct causes *causes, const struct options *options)
{
	for (size_t i = 0; i < causes->groups.count; i++) {
		struct flawed_chains *group = causes->groups.items[i];
		struct uwc_text advice = { 0 };

		group->circumstances.options = options;
		advise_on_chains(&group->circumstances, &advice);
		add_cause(causes, reason_of(&group->circumstances), &advice, group->tally);
		free(group);
	}
	add_short_dumps(causes, unwcore_end_name(UNWCORE_END_TRUNCATED),
			causes->dumps.totals.truncated);
	add_short_dumps(causes, unwcore_method_name(UNWCORE_METHOD_STITCHED),
			causes->dumps.totals.stitched);
	uwc_interner_free(&causes->by_words);
	if (causes->all.count)
		qsort(causes->all.items, causes->all.count, sizeof(struct cause), compare_causes);
}

void causes_free(struct causes *causes)
{
	for (size_t i = 0; i < causes->all.count; i++)
		free(causes->all.items[i].advice);
	free(causes->all.items);
	free(causes->groups.items);
	free(causes->modules.items);
}
