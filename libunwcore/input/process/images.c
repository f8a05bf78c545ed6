/* SPDX-License-Identifier: MIT */
/* Interns paths and images, and works out the identity of each one's module. */
#include "input/process/images.h"

#include <string.h>

#include "store/store.h"

struct text {
	const char *bytes;
	size_t length;
};

static bool is_text(const void *value, const void *wanted)
{
	const struct uwc_string *string = value;
	const struct text *text = wanted;

	return strncmp(string->text, text->bytes, text->length) == 0 && !string->text[text->length];
}

struct uwc_string *uwc_images_string(struct uwc_images *images, const char *text, size_t length)
{
	uint64_t hash = uwc_hash(text, length);
	struct uwc_string *string =
		uwc_map_find(&images->strings, hash, is_text, &(struct text){ text, length });

	if (string)
		return string;
	string = uwc_arena_alloc(&images->arena, sizeof(*string) + length + 1);
	if (!string)
		return NULL;
	memset(string, 0, sizeof(*string));
	memcpy(string->text, text, length);
	string->text[length] = '\0';
	return uwc_map_add(&images->strings, hash, string) ? string : NULL;
}

static bool has_key(const void *value, const void *wanted)
{
	return memcmp(value, wanted, sizeof(struct uwc_image_key)) == 0;
}

struct uwc_image *uwc_images_get(struct uwc_images *images, const struct uwc_image_key *key)
{
	uint64_t hash = uwc_hash(key, sizeof(*key));
	struct uwc_image *image = uwc_map_find(&images->images, hash, has_key, key);

	if (image)
		return image;
	image = uwc_arena_copy(&images->arena, &(struct uwc_image){ .key = *key }, sizeof(*image));
	return image && uwc_map_add(&images->images, hash, image) ? image : NULL;
}

/* perf files the kernel's id under the path of the vmlinux that it found, if it found one. */
static bool is_vmlinux(const char *path, size_t length)
{
	return memmem(path, length, "vmlinux", strlen("vmlinux")) &&
	       !memmem(path, length, ".ko", 3);
}

bool uwc_images_set_build_id(struct uwc_images *images, const char *path, size_t length,
			     bool in_kernel, const struct uwc_recorded_id *id)
{
	if (in_kernel && is_vmlinux(path, length)) {
		path = UWC_KERNEL_PATH;
		length = strlen(path);
	}

	struct uwc_string *string = uwc_images_string(images, path, length);

	if (string && !string->is_ambiguous && memcmp(&string->build_id, id, sizeof(*id)) != 0) {
		/* Nothing says which mapping has which id, and the wrong one gives false frames. */
		string->is_ambiguous =
			!in_kernel && string->text[0] == '/' && string->build_id.size &&
			memcmp(string->build_id.bytes, id->bytes, sizeof(id->bytes)) != 0;
		string->build_id = string->is_ambiguous ? (struct uwc_recorded_id){ 0 } : *id;
		images->edition += string->resolved;
		string->resolved = false;
	}
	return string;
}

/* perf may file the id of its own vdso for a 32-bit task, so that one goes by another name. */
static bool is_compat_vdso(const struct uwc_origin *origin, const struct uwc_image_key *key)
{
	return key->is_32_bit_vdso && origin->kernel_is_64_bit;
}

/* With no id, a plain [vdso] is taken to be this process's. */
static bool is_foreign_vdso(const struct uwc_origin *origin, const struct uwc_image_key *key)
{
	return key->kind == UNWCORE_MODULE_VDSO && !is_compat_vdso(origin, key) &&
	       (origin->other_kernel ||
		key->is_32_bit_vdso != (sizeof(void *) == sizeof(uint32_t)));
}

static void add_evidence(const struct uwc_origin *origin, const struct uwc_image_key *key,
			 struct unwcore_module_id *id)
{
	if (key->kind == UNWCORE_MODULE_FILE && !origin->other_host) {
		id->inode = key->inode;
		id->inode_generation = key->inode_generation;
		/* Without a date, no other inode passes for a copy. */
		id->recording_end = key->path->is_ambiguous ? 0 : origin->recording_end;
	} else if (key->kind == UNWCORE_MODULE_KERNEL && origin->same_kernel) {
		/* A pipe has no date, and is mostly live. The anchor tells other boots apart. */
		id->recording_end = origin->recording_end ? origin->recording_end : INT64_MAX;
	} else if (is_foreign_vdso(origin, key)) {
		id->kind = UNWCORE_MODULE_SPECIAL;
	}
}

/* perf reads one id for each path, at the end, although the path may have led to several files. */
static void check_same_file(const struct uwc_images *images, const struct uwc_image_key *key)
{
	struct uwc_string *path = key->path;
	uint64_t file = key->inode << 32 ^ key->inode_generation;

	/* What perf makes up for running tasks has no generation, and at times another inode. */
	if (!key->inode_generation || path->has_warned)
		return;
	if (!path->file)
		path->file = file;
	path->has_warned = path->file != file;
	if (path->has_warned)
		uwc_log(uwc_store_options(images->store), UNWCORE_LOG_WARNING,
			"%s: several files had this path, but perf noted one build-id, so frames may "
			"be false; record with --buildid-mmap",
			path->text);
}

static int resolve(struct uwc_images *images, struct uwc_image *image)
{
	const struct uwc_image_key *key = &image->key;
	struct uwc_string *path =
		is_compat_vdso(&images->origin, key)
			? uwc_images_string(images, "[vdso32]", strlen("[vdso32]"))
			: key->path;

	if (!path)
		return UNWCORE_E_NO_MEMORY;

	const struct uwc_recorded_id *build_id =
		key->build_id.size ? &key->build_id : &path->build_id;
	struct unwcore_module_id id = {
		.size = sizeof(id),
		.kind = key->kind,
		.pid = key->pid,
		.path = path->text,
		.jitdump_path = image->jitdump ? image->jitdump->text : NULL,
		.anchor = key->anchor ? key->anchor->text : NULL,
		.anchor_addr = key->anchor_addr,
	};

	path->resolved |= !key->build_id.size;
	if (build_id->size) {
		id.build_id = build_id->bytes;
		id.build_id_size = build_id->size;
		check_same_file(images, key);
	} else {
		add_evidence(&images->origin, key, &id);
	}
	image->module = NULL;
	image->edition = images->edition;
	return unwcore_store_get_module(images->store, &id, &image->module);
}

int uwc_images_module(struct uwc_images *images, struct uwc_image *image, unwcore_module **module)
{
	int error = image->module && image->edition == images->edition ? 0 : resolve(images, image);

	*module = image->module;
	return error;
}

void uwc_images_clear(struct uwc_images *images)
{
	uwc_map_clear(&images->strings, NULL);
	uwc_map_clear(&images->images, NULL);
	uwc_arena_clear(&images->arena);
}
