/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/roots.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/errors.h"
#include "cli/record/saver/descriptors.h"
#include "find/paths.h"

struct rooted_process {
	int32_t pid;
	struct process_root *root;
	bool has_gone;
};

/* Tells apart the roots of tasks, or returns false if the task has gone. */
static bool identify_root(int32_t tid, struct process_root *root)
{
	char path[UWC_PROCESS_PATH_SIZE];
	struct stat folder, namespace;

	if (stat(uwc_process_path(tid, "root", path), &folder) != 0 ||
	    stat(uwc_process_path(tid, "ns/mnt", path), &namespace) != 0)
		return false;
	root->device = folder.st_dev;
	root->inode = folder.st_ino;
	root->namespace_inode = namespace.st_ino;
	return true;
}

static bool is_same_root(const struct process_root *left, const struct process_root *right)
{
	return left->device == right->device && left->inode == right->inode &&
	       left->namespace_inode == right->namespace_inode;
}

static int open_link(int32_t tid, const char *name)
{
	char path[UWC_PROCESS_PATH_SIZE];

	if (!reserve_descriptor())
		return -1;

	int fd = open(uwc_process_path(tid, name, path), O_PATH | O_CLOEXEC);

	if (fd < 0)
		release_descriptor();
	return fd;
}

static void close_link(int fd)
{
	if (fd < 0)
		return;
	close(fd);
	release_descriptor();
}

/* Sets *root to that of a running task. It stays as it is if the task has gone. */
static void update_root(struct process_root **root, int32_t tid)
{
	static struct process_root ours;
	struct process_root seen = { 0 };

	if (!ours.inode)
		identify_root(gettid(), &ours);
	if (!identify_root(tid, &seen) || is_same_root(&seen, *root ? *root : &ours))
		return;
	root_unref(*root);
	*root = NULL;
	if (is_same_root(&seen, &ours))
		return;

	struct process_root *made = allocate(1, sizeof(*made));

	identify_root(tid, made);
	made->references = 1;
	made->namespace = open_link(tid, "ns/mnt");
	made->folder = open_link(tid, "root");
	/* Without a descriptor, the root lasts only as long as this task. */
	if (made->folder < 0)
		uwc_process_path(tid, "root", made->path);
	else
		snprintf(made->path, sizeof(made->path), "/proc/self/fd/%d", made->folder);
	*root = made;
}

struct process_root *root_ref(struct process_root *root)
{
	if (root)
		root->references++;
	return root;
}

void root_unref(struct process_root *root)
{
	if (!root || --root->references > 0)
		return;
	close_link(root->folder);
	close_link(root->namespace);
	free(root);
}

static struct process_root *recall_root(struct root_table *roots, int32_t pid)
{
	pthread_mutex_lock(&roots->lock);

	const struct rooted_process *process =
		uwc_map_find(&roots->by_pid, (uint32_t)pid, NULL, NULL);
	struct process_root *root = process ? root_ref(process->root) : NULL;

	pthread_mutex_unlock(&roots->lock);
	return root;
}

static void remember_root(struct root_table *roots, int32_t pid, struct process_root *root)
{
	pthread_mutex_lock(&roots->lock);

	struct rooted_process *process = uwc_map_find(&roots->by_pid, (uint32_t)pid, NULL, NULL);
	struct process_root *former = process ? process->root : NULL;

	if (!process && root) {
		process = allocate(1, sizeof(*process));
		must_allocate(uwc_map_add(&roots->by_pid, (uint32_t)pid, process));
	}
	if (process)
		*process = (struct rooted_process){ .pid = pid, .root = root_ref(root) };
	pthread_mutex_unlock(&roots->lock);
	root_unref(former);
}

struct process_root *roots_get(struct root_table *roots, int32_t pid, int32_t tid)
{
	struct process_root *root = recall_root(roots, pid);

	update_root(&root, tid);
	remember_root(roots, pid, root);
	return root;
}

/* The parent may have changed its root since it last mapped a file, and the child may have gone. */
struct process_root *roots_note_fork(struct root_table *roots, int32_t pid, int32_t parent)
{
	struct process_root *root = recall_root(roots, pid);

	if (!root)
		root = roots_get(roots, parent, parent);
	remember_root(roots, pid, root);
	return root;
}

size_t roots_list(struct root_table *roots, struct process_root **listed, size_t capacity)
{
	size_t count = 0;

	pthread_mutex_lock(&roots->lock);
	for (size_t i = 0; i < roots->by_pid.capacity && count < capacity; i++) {
		const struct rooted_process *process = roots->by_pid.slots[i].value;
		bool is_new = process && process->root;

		for (size_t earlier = 0; is_new && earlier < count; earlier++)
			is_new = !is_same_root(listed[earlier], process->root);
		if (is_new)
			listed[count++] = root_ref(process->root);
	}
	pthread_mutex_unlock(&roots->lock);
	return count;
}

static void free_rooted(void *process)
{
	root_unref(((struct rooted_process *)process)->root);
	free(process);
}

void roots_expire(struct root_table *roots)
{
	UWC_ARRAY(struct rooted_process *) expired = { 0 };

	pthread_mutex_lock(&roots->lock);
	for (size_t i = 0; i < roots->by_pid.capacity; i++) {
		struct rooted_process *process = roots->by_pid.slots[i].value;

		if (process && process->has_gone)
			must_allocate(UWC_ARRAY_ADD(NULL, expired, process));
		else if (process)
			process->has_gone = getpgid(process->pid) < 0;
	}
	for (size_t i = 0; i < expired.count; i++)
		uwc_map_remove(&roots->by_pid, (uint32_t)expired.items[i]->pid, expired.items[i]);
	pthread_mutex_unlock(&roots->lock);
	for (size_t i = 0; i < expired.count; i++)
		free_rooted(expired.items[i]);
	free(expired.items);
}

void roots_clear(struct root_table *roots)
{
	uwc_map_clear(&roots->by_pid, free_rooted);
	pthread_mutex_destroy(&roots->lock);
}
