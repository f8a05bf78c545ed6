/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/binaries.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/map.h"
#include "cli/record/saver/debug_files.h"
#include "cli/record/saver/descriptors.h"

/*
 * The live replay waits for the copy of a file up to this size, which takes a few milliseconds,
 * and reads that. The original may be overwritten as soon as its program has ended.
 */
#define SMALL_FILE_BYTES (8 << 20)

enum binary_progress {
	BINARY_OPENED,
	BINARY_SEARCHED, /* for its debug files */
	BINARY_FINISHED	 /* the copy has been made, or has failed */
};

/* It lasts as long as the recording. */
struct held_binary {
	struct recorded_binary binary;
	struct uwc_elf *file;	   /* until it is saved; NULL if there were too many to hold */
	struct process_root *root; /* until it is finished */
	enum binary_progress progress;
	bool is_busy; /* a thread is taking the next step, without the lock */
	bool is_saved;
	bool is_ambiguous; /* it has no build-id, and was overwritten and mapped again */
	char path[];	   /* that of `binary` */
};

struct binary_saver {
	struct saver_cache *cache;
	struct debug_search debug_search;
	struct mapped_file vdsos[2]; /* their ids, for 64-bit and for 32-bit processes */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct uwc_map by_key;
	UWC_ARRAY(struct held_binary *) queue;
	bool is_ending;
};

static struct unwcore_module_id id_of_mapping(const struct mapped_file *mapping)
{
	return (struct unwcore_module_id){ .build_id = mapping->build_id,
					   .build_id_size = mapping->build_id_size,
					   .path = mapping->path,
					   .inode = mapping->inode,
					   .inode_generation = mapping->generation };
}

static bool has_key(const void *held, const void *key)
{
	return memcmp(&((const struct held_binary *)held)->binary.key, key,
		      sizeof(struct binary_key)) == 0;
}

static struct held_binary *look_up(const struct binary_saver *binaries, struct binary_key key)
{
	return uwc_map_find(&binaries->by_key, uwc_hash(&key, sizeof(key)), has_key, &key);
}

static void enqueue(struct binary_saver *binaries, struct held_binary *held)
{
	must_allocate(UWC_ARRAY_ADD(NULL, binaries->queue, held));
	pthread_cond_broadcast(&binaries->changed);
}

/* Takes over the file. */
static void add_file(struct binary_saver *binaries, const struct unwcore_module_id *id,
		     uint32_t role, struct process_root *root, struct uwc_elf *file)
{
	struct binary_key key = binary_key_of(id, role);

	pthread_mutex_lock(&binaries->lock);

	struct held_binary *held = look_up(binaries, key);

	if (!held) {
		held = allocate(1, sizeof(*held) + strlen(id->path) + 1);
		memcpy(held->path, id->path, strlen(id->path));
		held->binary = (struct recorded_binary){
			.key = key, .stamp = file->stamp, .is_contained = root, .path = held->path
		};
		held->root = root_ref(root);
		if (role == UNWCORE_ROLE_DEBUG || *id->path == '[')
			held->progress = BINARY_SEARCHED;
		if (reserve_descriptor()) {
			held->file = file;
			file = NULL;
		}
		must_allocate(uwc_map_add(&binaries->by_key, uwc_hash(&key, sizeof(key)), held));
		enqueue(binaries, held);
	} else if (!key.id_size && !held->is_ambiguous &&
		   !uwc_same_stamp(&held->binary.stamp, &file->stamp)) {
		held->is_ambiguous = true;
		enqueue(binaries, held);
	}
	pthread_mutex_unlock(&binaries->lock);
	uwc_elf_close(file);
}

static void add_debug_file(void *binaries, const struct unwcore_module_id *id,
			   struct process_root *root, struct uwc_elf *file)
{
	add_file(binaries, id, UNWCORE_ROLE_DEBUG, root, file);
}

struct binary_saver *binaries_new(struct saver_cache *cache)
{
	struct binary_saver *binaries = allocate(1, sizeof(*binaries));

	elf_version(EV_CURRENT);
	binaries->cache = cache;
	binaries->debug_search =
		(struct debug_search){ .take = add_debug_file, .context = binaries };
	debug_search_init(&binaries->debug_search);
	pthread_mutex_init(&binaries->lock, NULL);
	pthread_cond_init(&binaries->changed, NULL);
	return binaries;
}

static void close_held(struct uwc_elf *file)
{
	if (file)
		release_descriptor();
	uwc_elf_close(file);
}

static void fill_in_id(struct mapped_file *mapping, const struct uwc_elf *file)
{
	mapping->build_id_size = UWC_MIN(file->build_id_size, MAPPED_ID_SIZE);
	memcpy(mapping->build_id, file->build_id, mapping->build_id_size);
}

bool binaries_note_file(struct binary_saver *binaries, struct process_root *root,
			struct mapped_file *mapping)
{
	struct unwcore_module_id id = id_of_mapping(mapping);

	pthread_mutex_lock(&binaries->lock);
	bool is_known =
		id.build_id_size && look_up(binaries, binary_key_of(&id, UNWCORE_ROLE_BINARY));
	pthread_mutex_unlock(&binaries->lock);

	struct uwc_elf *file =
		is_known ? NULL : open_mapped_file(root, mapping, binaries->cache->start_date);

	if (!file)
		return is_known;
	if (!mapping->build_id_size)
		fill_in_id(mapping, file);
	id = id_of_mapping(mapping);
	add_file(binaries, &id, UNWCORE_ROLE_BINARY, root, file);
	return true;
}

void binaries_note_vdso(struct binary_saver *binaries, struct mapped_file *mapping)
{
	bool is_32_bit = mapping->start <= UINT32_MAX;
	struct mapped_file *known = &binaries->vdsos[is_32_bit];
	struct uwc_elf *file =
		known->build_id_size
			? NULL
			: read_vdso(mapping, is_32_bit == (sizeof(void *) == sizeof(uint32_t)));

	if (file && file->build_id_size) {
		fill_in_id(known, file);
		known->path =
			is_32_bit && sizeof(void *) > sizeof(uint32_t) ? "[vdso32]" : "[vdso]";

		struct unwcore_module_id id = id_of_mapping(known);

		add_file(binaries, &id, UNWCORE_ROLE_BINARY, NULL, file);
	} else {
		uwc_elf_close(file);
	}
	mapping->build_id_size = known->build_id_size;
	memcpy(mapping->build_id, known->build_id, sizeof(mapping->build_id));
}

/* For a file that could not be held: it may still be in its place. */
static struct uwc_elf *reopen(const struct held_binary *held)
{
	int fd = open_under_root(held->root, held->path);
	struct uwc_elf *file;

	if (fd < 0 || uwc_elf_from_fd(fd, NULL, &file) != 0)
		return NULL;
	if (uwc_same_stamp(&file->stamp, &held->binary.stamp))
		return file;
	uwc_elf_close(file);
	return NULL;
}

/* Seeks debug files, or else makes the copy. It drops the lock meanwhile. */
static void take_step(struct binary_saver *binaries, struct held_binary *held)
{
	bool is_saved = false;

	held->is_busy = true;
	pthread_mutex_unlock(&binaries->lock);

	struct uwc_elf *file = held->file ? held->file : reopen(held);

	if (file && held->progress == BINARY_OPENED)
		debug_search_run(&binaries->debug_search, &held->binary, held->root, file);
	else if (file)
		is_saved = binary_save(binaries->cache, &held->binary, file->fd);
	if (file != held->file)
		uwc_elf_close(file);
	pthread_mutex_lock(&binaries->lock);

	struct uwc_elf *spent = is_saved ? held->file : NULL;
	struct process_root *root = ++held->progress == BINARY_FINISHED ? held->root : NULL;

	if (spent)
		held->file = NULL;
	held->is_saved = is_saved;
	held->is_busy = false;
	pthread_cond_broadcast(&binaries->changed);
	/* The last close of a deleted file or of a mount namespace can take long. */
	pthread_mutex_unlock(&binaries->lock);
	close_held(spent);
	root_unref(root);
	pthread_mutex_lock(&binaries->lock);
}

static void advance(struct binary_saver *binaries, struct held_binary *held,
		    enum binary_progress wanted)
{
	while (held->progress < wanted) {
		if (held->is_busy)
			pthread_cond_wait(&binaries->changed, &binaries->lock);
		else
			take_step(binaries, held);
	}
}

/* Small files go first, so that a few large ones do not keep many waiting. */
static struct held_binary *take_smallest(struct binary_saver *binaries)
{
	struct held_binary **items = binaries->queue.items;
	size_t smallest = 0;

	for (size_t i = 1; i < binaries->queue.count; i++)
		if (items[i]->binary.stamp.size < items[smallest]->binary.stamp.size)
			smallest = i;

	struct held_binary *held = items[smallest];

	items[smallest] = items[--binaries->queue.count];
	return held;
}

void binaries_run(struct binary_saver *binaries)
{
	pthread_mutex_lock(&binaries->lock);
	while (binaries->queue.count || !binaries->is_ending) {
		if (!binaries->queue.count) {
			pthread_cond_wait(&binaries->changed, &binaries->lock);
			continue;
		}

		struct held_binary *held = take_smallest(binaries);
		char path[PATH_MAX];

		advance(binaries, held, BINARY_FINISHED);
		/* The copy would give false frames to the processes that ran the other contents. */
		if (held->is_ambiguous && binary_path_of_copy(binaries->cache, &held->binary, path))
			unlink(path);
	}
	pthread_mutex_unlock(&binaries->lock);
}

void binaries_end(struct binary_saver *binaries)
{
	pthread_mutex_lock(&binaries->lock);
	binaries->is_ending = true;
	pthread_cond_broadcast(&binaries->changed);
	pthread_mutex_unlock(&binaries->lock);
}

static void close_given(void *fd)
{
	close((int)(intptr_t)fd);
}

/* False if the store's own search will do. It needs the lock. */
static bool give_file(struct binary_saver *binaries, struct held_binary *held,
		      struct unwcore_file *given)
{
	bool is_small = held->binary.stamp.size <= SMALL_FILE_BYTES;
	char path[PATH_MAX];

	if (is_small)
		advance(binaries, held, BINARY_FINISHED);
	if (held->is_ambiguous)
		return false;
	if (held->file) {
		given->kind = UNWCORE_FILE_FD;
		given->fd = fcntl(held->file->fd, F_DUPFD_CLOEXEC, 0);
		given->release = close_given;
		given->context = (void *)(intptr_t)given->fd;
		return given->fd >= 0;
	}
	/* The search prefers the original to the copy, but has to choose among debug files. */
	if (!held->is_saved || !is_small || held->binary.key.role == UNWCORE_ROLE_DEBUG ||
	    !binary_path_of_copy(binaries->cache, &held->binary, path))
		return false;
	given->kind = UNWCORE_FILE_PATH;
	given->path = given->context = strdup(path);
	given->release = free;
	return given->path;
}

int binaries_find(struct binary_saver *binaries, const struct unwcore_module_id *id, uint32_t role,
		  struct unwcore_file *given)
{
	if (id->build_id_size > UNWCORE_MAX_BUILD_ID)
		return UNWCORE_E_NOT_FOUND;
	pthread_mutex_lock(&binaries->lock);

	struct held_binary *held = look_up(binaries, binary_key_of(id, UNWCORE_ROLE_BINARY));

	if (role != UNWCORE_ROLE_BINARY) {
		if (held)
			advance(binaries, held, BINARY_SEARCHED);
		held = look_up(binaries, binary_key_of(id, role));
	}

	bool is_given = held && give_file(binaries, held, given);

	pthread_mutex_unlock(&binaries->lock);
	return is_given ? 0 : UNWCORE_E_NOT_FOUND;
}

static void free_binary(void *held)
{
	close_held(((struct held_binary *)held)->file);
	free(held);
}

void binaries_free(struct binary_saver *binaries)
{
	uwc_map_clear(&binaries->by_key, free_binary);
	debug_search_clear(&binaries->debug_search);
	pthread_cond_destroy(&binaries->changed);
	pthread_mutex_destroy(&binaries->lock);
	free(binaries->queue.items);
	free(binaries);
}
