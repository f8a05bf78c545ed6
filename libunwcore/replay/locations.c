/* SPDX-License-Identifier: MIT */
/*
 * The outer frames of a chain mostly repeat those of the thread's previous one, and take their
 * locations from it. Each other frame costs one probe of the table, without a lock. The thread that
 * adds a location also names it, in a batch with the others that it has added.
 */
#include "replay/locations.h"

#include <stdlib.h>

#include "replay/location_table.h"
#include "store/jit.h"

#define REMEMBERED_THREADS 16
#define LOOKUPS_AHEAD 24
#define LOCATIONS_AT_ONCE 127
/* Samples come in time order, so only the newest locations of a JIT address are worth a look. */
#define MAX_LIFETIMES_TRIED 8
/* The flags that change what is printed for an address. */
#define LOCATION_FLAGS                                                                             \
	(UNWCORE_FRAME_RETURN_ADDRESS | UNWCORE_FRAME_FILE_OFFSET | UNWCORE_FRAME_UNVERIFIED |     \
	 UNWCORE_FRAME_SIGNAL | UNWCORE_FRAME_STATE)

/* The outer `count` frames of `sample` equal those of `earlier`. */
struct uwc_repeated_frames {
	const struct uwc_replay_sample *sample;
	const struct uwc_replay_sample *earlier;
	uint32_t count;
};

/* A frame that has to be looked up in the table. */
struct uwc_location_lookup {
	const struct unwcore_frame *frame;
	struct uwc_frame_location **result;
	const struct uwc_replay_sample *sample;
	uint64_t hash;
};

int uwc_locations_init(struct uwc_locations *locations, const struct uwc_describer *describer,
		       uwc_monitor *monitor)
{
	*locations = (struct uwc_locations){ *describer, monitor,
					     .table = uwc_location_table_new(NULL) };
	return locations->table ? 0 : UNWCORE_E_NO_MEMORY;
}

void uwc_locations_free(struct uwc_locations *locations)
{
	uwc_location_table_free(locations->table);
	uwc_module_infos_free(&locations->modules);
	uwc_arena_clear(&locations->arena);
	free(locations->jit.items);
}

void uwc_location_finder_free(struct uwc_location_finder *finder)
{
	free(finder->lookups.items);
	free(finder->repeats.items);
	free(finder->added.items);
	free(finder->awaited.items);
	uwc_location_namer_free(&finder->namer);
}

/* Gives the locations the texts that the namer has made for them. Call it inside the monitor. */
static int publish(struct uwc_location_finder *finder, struct uwc_frame_location *const *named,
		   size_t count)
{
	struct uwc_locations *locations = finder->locations;
	const struct uwc_describer *describer = &locations->describer;
	struct uwc_text *texts = &finder->namer.texts;
	const char *text = texts->bytes;
	int error = describer->condense
			    ? describer->condense(describer->context, named, count, texts)
			    : 0;

	for (size_t i = 0; error >= 0 && i < count; i++) {
		struct uwc_frame_location *location = named[i];
		size_t size = location->text_size;

		location->text = size <= sizeof(location->short_text)
					 ? memcpy(location->short_text, text, size)
					 : uwc_arena_copy(&locations->arena, text, size);
		if (!location->text)
			return UNWCORE_E_NO_MEMORY;
		text += size;
		atomic_store_explicit(&location->is_named, true, memory_order_release);
	}
	return error;
}

static bool is_named(const struct uwc_frame_location *location)
{
	return atomic_load_explicit(&location->is_named, memory_order_acquire);
}

/*
 * Of the newest location at an address and those before it, returns the one that holds at `time`.
 */
static struct uwc_frame_location *at_time(struct uwc_frame_location *location, uint64_t time)
{
	for (int tried = 0; location && tried < MAX_LIFETIMES_TRIED; tried++) {
		const struct uwc_location_lifetime *lifetime = location->lifetime;

		if (!lifetime || (time >= lifetime->first_time && time <= lifetime->last_time))
			return location;
		location = lifetime->older;
	}
	return NULL;
}

/* The arena aligns only to 8 bytes, so locations are taken from it many at a time. */
static struct uwc_frame_location *allocate_location(struct uwc_locations *locations)
{
	const size_t size = sizeof(struct uwc_frame_location);

	if (!locations->unused_count) {
		char *bytes = uwc_arena_alloc(&locations->arena, (LOCATIONS_AT_ONCE + 1) * size);

		if (!bytes)
			return NULL;
		locations->unused = (void *)(bytes + -(uintptr_t)bytes % size);
		locations->unused_count = LOCATIONS_AT_ONCE;
	}
	locations->unused_count--;
	return locations->unused++;
}

/* "The latest" is UINT64_MAX here, but 0 in the store's questions about JIT code. */
static uint64_t jit_time(uint64_t time)
{
	return time == UINT64_MAX ? 0 : time;
}

/* Returns false if out of memory. */
static bool ask_about_jit_code(const struct uwc_frame_location *location, uint64_t time,
			       struct uwc_jit_function *function)
{
	struct uwc_account account = { 0 };

	uwc_module_jit_function(&account, location->module, uwc_location_address(location),
				jit_time(time), function, NULL);
	return !account.out_of_memory;
}

/*
 * While a JIT's files grow, a name is known to hold only up to the latest sample. Returns 1 if the
 * location still has the same code at a later time, and then lengthens its life; or 0, or an error.
 */
static int renew(struct uwc_frame_location *location, uint64_t time)
{
	struct uwc_location_lifetime *lifetime = location ? location->lifetime : NULL;
	struct uwc_jit_function function;

	if (!lifetime || time < lifetime->first_time)
		return 0;
	if (!ask_about_jit_code(location, time, &function))
		return uwc_resumable(UNWCORE_E_NO_MEMORY);
	if (function.key != lifetime->code)
		return 0;
	lifetime->asked_time = jit_time(time);
	lifetime->last_time = UWC_MAX(lifetime->last_time, function.last_time);
	return 1;
}

/* JIT code is named at once, since only its name tells for how long the location holds. */
static int name_jit_location(struct uwc_location_finder *finder,
			     struct uwc_frame_location *location, struct uwc_frame_location *older,
			     uint64_t time)
{
	struct uwc_locations *locations = finder->locations;
	struct uwc_jit_function function;

	location->lifetime = uwc_arena_alloc(&locations->arena, sizeof(*location->lifetime));
	if (!location->lifetime || !ask_about_jit_code(location, time, &function))
		return uwc_resumable(UNWCORE_E_NO_MEMORY);
	*location->lifetime = (struct uwc_location_lifetime){ .older = older,
							      .asked_time = jit_time(time),
							      .code = function.key,
							      .is_reused = function.is_reused };

	int error = uwc_name_locations(&finder->namer, &locations->describer, &location, 1,
				       jit_time(time));

	if (error < 0)
		return error;
	return UWC_ARRAY_ADD(NULL, locations->jit, location) ? publish(finder, &location, 1)
							     : UNWCORE_E_NO_MEMORY;
}

/* Adds the location, unless another thread has done so by now. Call it inside the monitor. */
static int add(struct uwc_location_finder *finder, struct uwc_location_key key, uint64_t time,
	       struct uwc_frame_location **result)
{
	struct uwc_locations *locations = finder->locations;
	struct uwc_module_info *info;
	size_t slot;
	struct uwc_frame_location *newest = uwc_location_table_find(locations->table, key, &slot);

	*result = at_time(newest, time);
	if (*result)
		return 0;

	int error = renew(newest, time);

	*result = newest;
	if (error)
		return UWC_MIN(error, 0);
	error = key.flags & UNWCORE_FRAME_STATE
			? uwc_module_infos_get_state(&locations->modules, (uint32_t)key.vaddr,
						     &info)
			: uwc_module_infos_get(&locations->modules, key.module, &info);
	if (error < 0)
		return error;

	struct uwc_frame_location *location = *result = allocate_location(locations);

	if (!location)
		return UNWCORE_E_NO_MEMORY;
	*location = (struct uwc_frame_location){ key.module, key.vaddr, key.function, key.flags,
						 .module_info = info };
	if (key.flags & UNWCORE_FRAME_UNVERIFIED)
		info->is_unverified = true;
	if (locations->describer.has_symbols && info->kind == UNWCORE_MODULE_JIT)
		error = name_jit_location(finder, location, newest, time);
	else if (!UWC_ARRAY_ADD(NULL, finder->added, location))
		error = UNWCORE_E_NO_MEMORY;
	if (error < 0)
		return error;

	struct uwc_location_table *table = uwc_location_table_put(locations->table, location);

	if (table && table != locations->table)
		locations->table = table;
	return table ? 0 : UNWCORE_E_NO_MEMORY;
}

static struct uwc_location_key key_of(const struct unwcore_frame *frame)
{
	return (struct uwc_location_key){ frame->module, frame->module ? frame->vaddr : frame->ip,
					  frame->function, frame->flags & LOCATION_FLAGS };
}

/* Finds or adds the location of one frame, and notes it if it is not yet named. */
static int find_or_add(struct uwc_location_finder *finder, struct uwc_location_key key,
		       const struct uwc_replay_sample *sample, struct uwc_frame_location **result)
{
	struct uwc_locations *locations = finder->locations;
	struct uwc_location_table *table =
		atomic_load_explicit(&locations->table, memory_order_acquire);
	uint64_t sampled = sample->stack_time ? sample->stack_time : sample->record.time;
	/* A sample without a time gets the latest code. */
	uint64_t time = sampled ? sampled : UINT64_MAX;
	size_t slot;

	*result = at_time(uwc_location_table_find(table, key, &slot), time);
	if (!*result) {
		uwc_use_monitor(locations->monitor, UWC_MONITOR_ENTER);
		int error = add(finder, key, time, result);

		uwc_use_monitor(locations->monitor, UWC_MONITOR_LEAVE);
		if (error < 0)
			return error;
	}
	finder->has_seen_jit |= (*result)->lifetime != NULL;
	if (!is_named(*result) && !UWC_ARRAY_ADD(NULL, finder->awaited, *result))
		return UNWCORE_E_NO_MEMORY;
	return 0;
}

/* Whether both frames have the same key. It has no branches, since it runs for most frames. */
static bool have_same_key(const struct unwcore_frame *a, const struct unwcore_frame *b)
{
	return !((a->vaddr ^ b->vaddr) | (a->function ^ b->function) |
		 ((uintptr_t)a->module ^ (uintptr_t)b->module) | (uint16_t)(a->flags ^ b->flags)) &&
	       a->module;
}

static uint32_t count_repeated(const struct uwc_replay_sample *sample,
			       const struct uwc_replay_sample *earlier)
{
	uint32_t most = UWC_MIN(sample->frame_count, earlier->frame_count), count = 0;
	const struct unwcore_frame *frame = sample->frames + sample->frame_count;
	const struct unwcore_frame *other = earlier->frames + earlier->frame_count;

	while (count < most && have_same_key(--frame, --other))
		count++;
	return count;
}

/*
 * Notes the frames that repeat those of `earlier`, which may be NULL. For each other frame it lists
 * a look-up and prefetches the slot. Returns false if out of memory.
 */
static bool plan_sample(struct uwc_location_finder *finder, struct uwc_location_table *table,
			const struct uwc_replay_sample *sample,
			const struct uwc_replay_sample *earlier)
{
	struct uwc_repeated_frames repeat = { sample, earlier,
					      earlier ? count_repeated(sample, earlier) : 0 };
	size_t first = finder->lookups.count, count = sample->frame_count - repeat.count;

	if ((repeat.count && !UWC_ARRAY_ADD(NULL, finder->repeats, repeat)) ||
	    !UWC_ARRAY_RESERVE(NULL, finder->lookups, count))
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct unwcore_frame *frame = &sample->frames[i];
		uint64_t hash = uwc_location_hash(frame->module, frame->vaddr);

		__builtin_prefetch(&table->slots[uwc_location_home(table, hash)]);
		finder->lookups.items[first + i] =
			(struct uwc_location_lookup){ frame, &sample->locations[i], sample, hash };
	}
	finder->lookups.count += count;
	return true;
}

/*
 * A look-up misses the CPU's cache twice: for the slot, which plan_sample() has prefetched, and for
 * the location. So this loop prefetches a likely location, and checks it some look-ups later.
 */
static int look_up(struct uwc_location_finder *finder, struct uwc_location_table *table)
{
	const struct uwc_location_lookup *lookups = finder->lookups.items;
	size_t count = finder->lookups.count;

	for (size_t i = 0; i < count + LOOKUPS_AHEAD; i++) {
		if (i < count) {
			size_t at = uwc_location_home(table, lookups[i].hash);

			*lookups[i].result = uwc_location_table_scan(table, lookups[i].hash, &at);
			__builtin_prefetch(*lookups[i].result);
		}
		if (i < LOOKUPS_AHEAD)
			continue;

		const struct uwc_location_lookup *due = &lookups[i - LOOKUPS_AHEAD];
		const struct uwc_frame_location *likely = *due->result;

		if (likely && uwc_location_has_key(likely, key_of(due->frame)) &&
		    !likely->lifetime && is_named(likely))
			continue;

		int error = find_or_add(finder, key_of(due->frame), due->sample, due->result);

		if (error < 0)
			return error;
	}
	return 0;
}

/* JIT code may have changed between the two samples, so its frames are looked up again. */
static int copy_repeated(struct uwc_location_finder *finder,
			 const struct uwc_repeated_frames *repeat)
{
	const struct uwc_replay_sample *sample = repeat->sample, *earlier = repeat->earlier;
	size_t first = sample->frame_count - repeat->count;
	int error = 0;

	memcpy(sample->locations + first, earlier->locations + earlier->frame_count - repeat->count,
	       repeat->count * sizeof(struct uwc_frame_location *));
	for (size_t i = first; finder->has_seen_jit && error >= 0 && i < sample->frame_count; i++)
		if (sample->locations[i]->lifetime)
			error = find_or_add(finder, key_of(&sample->frames[i]), sample,
					    &sample->locations[i]);
	return error;
}

static enum uwc_guess guess_of(const struct unwcore_frame *frame)
{
	if (!uwc_frame_is_guess(frame))
		return UWC_GUESS_NONE;
	if (frame->method == UNWCORE_METHOD_SCAN)
		return UWC_GUESS_SCAN;
	return frame->method == UNWCORE_METHOD_INFERRED ? UWC_GUESS_INFERRED : UWC_GUESS_STITCHED;
}

/* Gives each frame that has one of the marks that matter a location that says so. */
static int mark_frames(struct uwc_location_finder *finder, const struct uwc_replay_sample *sample)
{
	uint16_t wanted = finder->locations->describer.marks_guesses
				  ? UNWCORE_FRAME_AFTER_GAP | UWC_LOCATION_OWN_FLAGS
				  : UWC_LOCATION_CALLS_HIDDEN;
	int error = 0;

	for (size_t i = 0; error >= 0 && i < sample->frame_count; i++) {
		const struct unwcore_frame *frame = &sample->frames[i];
		struct uwc_location_key key = key_of(frame);
		uint16_t marks = wanted & (frame->flags | guess_of(frame) << UWC_GUESS_SHIFT);

		key.flags |= marks;
		if (marks)
			error = find_or_add(finder, key, sample, &sample->locations[i]);
	}
	return error;
}

/* A thread names its own locations before it waits for those of others, so there is no deadlock. */
static int name_and_await(struct uwc_location_finder *finder)
{
	uwc_monitor *monitor = finder->locations->monitor;
	int error = uwc_name_locations(&finder->namer, &finder->locations->describer,
				       finder->added.items, finder->added.count, 0);

	if (error < 0)
		return error;
	uwc_use_monitor(monitor, UWC_MONITOR_ENTER);
	error = publish(finder, finder->added.items, finder->added.count);
	finder->added.count = 0;
	if (monitor && error >= 0) {
		monitor(UWC_MONITOR_NOTIFY_ALL);
		for (size_t i = 0; i < finder->awaited.count; i++)
			while (!is_named(finder->awaited.items[i]))
				monitor(UWC_MONITOR_WAIT);
	}
	uwc_use_monitor(monitor, UWC_MONITOR_LEAVE);
	return error;
}

int uwc_locations_find(struct uwc_location_finder *finder, struct uwc_replay_sample *const *samples,
		       size_t count, uwc_location_list *list)
{
	struct uwc_location_table *table =
		atomic_load_explicit(&finder->locations->table, memory_order_acquire);
	const struct uwc_replay_sample *latest[REMEMBERED_THREADS] = { 0 };
	size_t frames = 0;

	for (size_t i = 0; i < count; i++)
		frames += samples[i]->is_selected ? samples[i]->frame_count : 0;
	list->count = 0;
	if (!UWC_ARRAY_RESERVE(NULL, *list, frames + 1))
		return UNWCORE_E_NO_MEMORY;
	finder->lookups.count = finder->repeats.count = 0;
	finder->awaited.count = 0;
	for (size_t i = 0; i < count; i++) {
		size_t thread = (uint32_t)samples[i]->record.tid % REMEMBERED_THREADS;

		if (i + UWC_SAMPLES_AHEAD < count)
			uwc_prefetch_frames(samples[i + UWC_SAMPLES_AHEAD]);
		if (!samples[i]->is_selected)
			continue;
		samples[i]->locations = list->items + list->count;
		list->count += samples[i]->frame_count;
		if (!plan_sample(finder, table, samples[i], latest[thread]))
			return UNWCORE_E_NO_MEMORY;
		latest[thread] = samples[i];
	}

	int error = look_up(finder, table);

	for (size_t i = 0; error >= 0 && i < finder->repeats.count; i++)
		error = copy_repeated(finder, &finder->repeats.items[i]);
	/* This comes last, since a frame that repeats another may not have its marks. */
	for (size_t i = 0; finder->locations->describer.marks_guesses && error >= 0 && i < count;
	     i++)
		if (samples[i]->is_selected)
			error = mark_frames(finder, samples[i]);
	return error >= 0 && finder->awaited.count ? name_and_await(finder) : error;
}

int uwc_locations_mark_again(struct uwc_location_finder *finder,
			     struct uwc_replay_sample *const *samples, size_t count)
{
	int error = 0;

	finder->awaited.count = 0;
	for (size_t i = 0; error >= 0 && i < count; i++)
		if (samples[i]->whole)
			error = mark_frames(finder, samples[i]);
	return error >= 0 && finder->awaited.count ? name_and_await(finder) : error;
}
