/* SPDX-License-Identifier: MIT */
/*
 * The tables of kernel symbols that a store holds. The kernel takes tens of milliseconds to print
 * its symbols, so the kernel and all its modules share one table, which belongs to a stand-in
 * module named after the file. An image's symbols go into a table too, so that of several names for
 * one address both give the same.
 */
#pragma once

#include "names/kernel/kallsyms.h"
#include "names/query.h"

/* The names part of a KERNEL module. */
struct uwc_kernel_names {
	struct uwc_kallsyms table;
	bool has_table;
	bool has_warned;      /* that kallsyms and the image disagree */
	struct uwc_map views; /* by uwc_module_unique_key() of each module that shares it */
};

/* NULL if out of memory, as are the two tables below. */
struct uwc_kernel_names *uwc_kernel_names_of(struct uwc_binary *binary);
/* Negative if there is none. */
int uwc_open_kallsyms(struct uwc_binary *binary, const unwcore_module *module);
/* A stand-in's table, which is read from the kallsyms of `module`. */
const struct uwc_kallsyms *uwc_kallsyms_of(struct uwc_binary *stand_in,
					   const unwcore_module *module);
/* The code symbols and the bounds of the image. It is empty if there is no image. */
const struct uwc_kallsyms *uwc_symbols_of_image(struct uwc_binary *binary);
/* Logs a warning that starts with the name of the kallsyms. */
__attribute__((format(printf, 2, 3))) void uwc_warn_of_kallsyms(const struct uwc_binary *binary,
								const char *format, ...);
