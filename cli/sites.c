/* SPDX-License-Identifier: MIT */
/*
 * Finds the site of each frame. Outer frames mostly repeat the thread's previous chain. The others
 * cost one probe. The thread that adds a site also names it, in a batch with others.
 */
#include "cli/sites.h"
#include "cli/namer.h"
#include "cli/site_table.h"
#include <pthread.h>
#include <stdlib.h>

#define REMEMBERED_THREADS 16
#define SITES_AHEAD 24
/* Samples come in time order, so only the newest names of a JIT address are worth a look. */
#define MOST_NAMES_TRIED 8
/* The flags that change what is printed for an address. */
#define SITE_FLAGS                                                                                 \
	(UNWCORE_FRAME_RETURN_ADDRESS | UNWCORE_FRAME_FILE_OFFSET | UNWCORE_FRAME_UNVERIFIED |     \
	 UNWCORE_FRAME_SIGNAL)

struct sites {
	struct run *run;
	bool has_symbols;
	struct site_table *_Atomic table;

	pthread_mutex_t lock; /* for every change */
	pthread_cond_t named;
	struct arena arena;
	struct arena texts;
};

struct site_list {
	struct site **sites;
	size_t count;
	size_t capacity;
};

/* One chain. Its outer frames up to `repeated` equal those of `before`, an earlier one. */
struct chain {
	const struct sample *sample;
	const struct sample *before;
	uint32_t repeated;
};

/* One of the other frames. */
struct lookup {
	const struct unwcore_frame *frame;
	struct site **site;
	const struct sample *sample;
	uint64_t hash;
};

struct site_finder {
	struct chain *chains;
	size_t chain_capacity;
	struct lookup *lookups;
	size_t lookup_capacity;
	bool has_seen_timed;
	struct sites *sites;
	struct site_list added;	  /* by this thread, and not yet named */
	struct site_list awaited; /* that any thread has yet to name */
	struct namer namer;
};

struct sites *sites_new(struct run *run)
{
	struct sites *sites = allocate(1, sizeof(*sites));

	sites->run = run;
	sites->has_symbols = run_has_symbols(run);
	sites->table = site_table_new();
	pthread_mutex_init(&sites->lock, NULL);
	pthread_cond_init(&sites->named, NULL);
	return sites;
}

void sites_free(struct sites *sites)
{
	site_table_free(sites->table);
	pthread_mutex_destroy(&sites->lock);
	pthread_cond_destroy(&sites->named);
	arena_free(&sites->arena);
	arena_free(&sites->texts);
	free(sites);
}

struct site_finder *site_finder_new(struct sites *sites)
{
	struct site_finder *finder = allocate(1, sizeof(*finder));

	finder->sites = sites;
	return finder;
}

void site_finder_free(struct site_finder *finder)
{
	if (!finder)
		return;
	free(finder->chains);
	free(finder->lookups);
	free(finder->added.sites);
	free(finder->awaited.sites);
	namer_free(&finder->namer);
	free(finder);
}

static void push(struct site_list *list, struct site *site)
{
	RESERVE(list->sites, list->capacity, list->count + 1);
	list->sites[list->count++] = site;
}

/* With the lock, after name_sites(). */
static void publish(struct site_finder *finder, struct site *const *list, size_t count)
{
	const char *text = finder->namer.text.bytes;

	for (size_t i = 0; i < count; i++) {
		struct site *site = list[i];

		site->text = site->text_size <= sizeof(site->short_text)
				     ? memcpy(site->short_text, text, site->text_size)
				     : arena_copy(&finder->sites->texts, text, site->text_size);
		text += site->text_size;
		atomic_store_explicit(&site->is_named, true, memory_order_release);
	}
}

static bool is_named(const struct site *site)
{
	return atomic_load_explicit(&site->is_named, memory_order_acquire);
}

/* The site itself, or among the names that a JIT address has had the one at `time`, or NULL. */
static struct site *at_time(struct site *site, uint64_t time)
{
	if (!site || !site->is_timed)
		return site;

	struct timed_site *timed = (struct timed_site *)site;

	for (int tried = 0; timed && tried < MOST_NAMES_TRIED; tried++, timed = timed->older)
		if (time >= timed->first_time && time <= timed->last_time)
			return &timed->site;
	return NULL;
}

/* With the lock. JIT code is named at once, since only its name tells for how long it holds. */
static struct site *new_site(struct site_finder *finder, struct site_key key, uint64_t time)
{
	struct sites *sites = finder->sites;
	struct binary *binary = binaries_get(&sites->run->binaries, key.module);
	bool is_timed = sites->has_symbols && binary->kind == UNWCORE_MODULE_JIT;
	struct site *site =
		arena_allocate(&sites->arena, is_timed ? sizeof(struct timed_site) : sizeof(*site));

	site->module = key.module;
	site->vaddr = key.vaddr;
	site->function = key.function;
	site->flags = key.flags;
	site->is_timed = is_timed;
	site->binary = binary;
	if (key.flags & UNWCORE_FRAME_UNVERIFIED)
		binary->is_unverified = true;
	if (is_timed) {
		name_sites(&finder->namer, sites->run, &site, 1, time == UINT64_MAX ? 0 : time);
		publish(finder, &site, 1);
	} else {
		push(&finder->added, site);
	}
	return site;
}

static struct site *add(struct site_finder *finder, struct site_key key, uint64_t time)
{
	struct sites *sites = finder->sites;
	size_t slot;

	pthread_mutex_lock(&sites->lock);
	struct site *newest = site_table_find(sites->table, key, &slot);
	struct site *site = at_time(newest, time);

	if (!site) {
		site = new_site(finder, key, time);
		if (site->is_timed)
			((struct timed_site *)site)->older = (struct timed_site *)newest;

		struct site_table *table = site_table_put(sites->table, site);

		if (table != sites->table)
			sites->table = table;
	}
	pthread_mutex_unlock(&sites->lock);
	return site;
}

/* Whether one site serves both frames, at some time. */
static bool is_same_place(const struct unwcore_frame *a, const struct unwcore_frame *b)
{
	return !((a->vaddr ^ b->vaddr) | (a->function ^ b->function) |
		 ((uintptr_t)a->module ^ (uintptr_t)b->module) | (uint16_t)(a->flags ^ b->flags)) &&
	       a->module;
}

/* How many outer frames repeat those of `before`, which may be NULL. */
static uint32_t count_repeated(const struct sample *sample, const struct sample *before)
{
	if (!before)
		return 0;

	uint32_t most = sample->frame_count < before->frame_count ? sample->frame_count
								  : before->frame_count;
	const struct unwcore_frame *frame = sample->frames + sample->frame_count;
	const struct unwcore_frame *other = before->frames + before->frame_count;
	uint32_t count = 0;

	while (count < most && is_same_place(--frame, --other))
		count++;
	return count;
}

/* Lists the chain's look-ups from number `count` on, and asks for their slots. Returns the end. */
static size_t plan_chain(struct site_finder *finder, struct site_table *table, struct chain *chain,
			 size_t count)
{
	const struct sample *sample = chain->sample;

	chain->repeated = count_repeated(sample, chain->before);

	size_t fresh = sample->frame_count - chain->repeated;

	RESERVE(finder->lookups, finder->lookup_capacity, count + fresh);
	for (size_t i = 0; i < fresh; i++) {
		const struct unwcore_frame *frame = &sample->frames[i];
		uint64_t hash = site_hash(frame->module, frame->vaddr);

		__builtin_prefetch(&table->slots[site_home(table, hash)]);
		finder->lookups[count + i] =
			(struct lookup){ frame, &sample->sites[i], sample, hash };
	}
	return count + fresh;
}

static struct site_key key_of(const struct unwcore_frame *frame)
{
	return (struct site_key){ frame->module, frame->module ? frame->vaddr : frame->ip,
				  frame->function, frame->flags & SITE_FLAGS };
}

static struct site *find_site(struct site_finder *finder, const struct unwcore_frame *frame,
			      const struct sample *sample)
{
	struct site_table *table =
		atomic_load_explicit(&finder->sites->table, memory_order_acquire);
	/* The library takes time 0 to mean the latest code. */
	uint64_t time = sample->record.time ? sample->record.time : UINT64_MAX;
	struct site_key key = key_of(frame);
	size_t slot;
	struct site *site = at_time(site_table_find(table, key, &slot), time);

	if (!site)
		site = add(finder, key, time);
	if (site->is_timed)
		finder->has_seen_timed = true;
	else if (!is_named(site))
		push(&finder->awaited, site);
	return site;
}

/* A look-up misses the CPU's cache twice, for the slot and for the site. */
static void look_up(struct site_finder *finder, struct site_table *table, size_t count)
{
	const struct lookup *lookups = finder->lookups;

	for (size_t i = 0; i < count + SITES_AHEAD; i++) {
		if (i < count) {
			size_t at = site_home(table, lookups[i].hash);

			*lookups[i].site = site_table_scan(table, lookups[i].hash, &at);
			__builtin_prefetch(*lookups[i].site);
		}
		if (i >= SITES_AHEAD) {
			const struct lookup *due = &lookups[i - SITES_AHEAD];
			const struct site *likely = *due->site;

			if (!likely || !site_has_key(likely, key_of(due->frame)) ||
			    likely->is_timed || !is_named(likely))
				*due->site = find_site(finder, due->frame, due->sample);
		}
	}
}

static void copy_repeated(struct site_finder *finder, const struct chain *chain)
{
	const struct sample *sample = chain->sample, *before = chain->before;
	size_t first = sample->frame_count - chain->repeated;

	memcpy(sample->sites + first, before->sites + before->frame_count - chain->repeated,
	       chain->repeated * sizeof(struct site *));
	for (size_t i = first; finder->has_seen_timed && i < sample->frame_count; i++)
		if (sample->sites[i]->is_timed)
			sample->sites[i] = find_site(finder, &sample->frames[i], sample);
}

/* A thread names its own sites before it waits for those of others, so none waits for ever. */
static void settle(struct site_finder *finder)
{
	struct sites *sites = finder->sites;

	name_sites(&finder->namer, sites->run, finder->added.sites, finder->added.count, 0);
	pthread_mutex_lock(&sites->lock);
	publish(finder, finder->added.sites, finder->added.count);
	pthread_cond_broadcast(&sites->named);
	for (size_t i = 0; i < finder->awaited.count; i++)
		while (!is_named(finder->awaited.sites[i]))
			pthread_cond_wait(&sites->named, &sites->lock);
	pthread_mutex_unlock(&sites->lock);
	finder->added.count = finder->awaited.count = 0;
}

void sites_find(struct site_finder *finder, struct sample *const *samples, size_t count)
{
	struct site_table *table =
		atomic_load_explicit(&finder->sites->table, memory_order_acquire);
	const struct sample *latest[REMEMBERED_THREADS] = { 0 };
	size_t chain_count = 0, lookup_count = 0;

	RESERVE(finder->chains, finder->chain_capacity, count);
	for (size_t i = 0; i < count; i++) {
		size_t thread = (uint32_t)samples[i]->record.tid % REMEMBERED_THREADS;
		struct chain *chain = &finder->chains[chain_count];

		if (i + SAMPLES_AHEAD < count)
			fetch_frames(samples[i + SAMPLES_AHEAD]);
		if (!samples[i]->is_chosen)
			continue;
		*chain = (struct chain){ .sample = samples[i], .before = latest[thread] };
		latest[thread] = samples[i];
		lookup_count = plan_chain(finder, table, chain, lookup_count);
		chain_count += chain->repeated > 0;
	}
	look_up(finder, table, lookup_count);
	for (size_t i = 0; i < chain_count; i++)
		copy_repeated(finder, &finder->chains[i]);
	if (finder->awaited.count)
		settle(finder);
}
