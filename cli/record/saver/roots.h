/* SPDX-License-Identifier: MIT */
/* The root folders of recorded processes. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/map.h"

/*
 * A root other than ours, as of a container. It keeps the mount namespace alive, since the mounts
 * below the root would end with that. Wherever a root is taken, NULL stands for ours.
 */
struct process_root {
	atomic_size_t references;
	int folder, namespace;
	dev_t device;
	ino_t inode, namespace_inode;
	char path[32]; /* leads to the folder */
};

/* Which process has which root. Zero it, and initialise the lock. Any thread may use it. */
struct root_table {
	pthread_mutex_t lock;
	struct uwc_map by_pid; /* only those with another root than ours */
};

/* A reference to the root that the process has now, or had last. `tid` is one of its threads. */
struct process_root *roots_get(struct root_table *roots, int32_t pid, int32_t tid);
/* Returns a reference to the child's. */
struct process_root *roots_note_fork(struct root_table *roots, int32_t pid, int32_t parent);
/* Writes references to different roots, at most `capacity`, and returns their number. */
size_t roots_list(struct root_table *roots, struct process_root **listed, size_t capacity);
/* Forgets the processes that had gone by the previous call, since their records may come late. */
void roots_expire(struct root_table *roots);
void roots_clear(struct root_table *roots);

struct process_root *root_ref(struct process_root *root);
void root_unref(struct process_root *root);
