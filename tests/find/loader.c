/* SPDX-License-Identifier: MIT */
/*
 * Brings code into memory in unusual ways, and calls it from main. Its arguments are one of:
 *
 *     anon|memfd|file|mremap PATH   move the text of the library PATH, or with "" our own
 *     reuse PATH                    unload the library, and put JIT code where its text was
 *     load PATH OFFSET...           map the libraries at these offsets of an archive
 *     image PATH                    map a file whose second page is a function
 *     stay                          run outer as it is
 *
 * With LINGER in the environment, it writes a line once it is set up, and runs for a minute.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096UL
#define TURNS 200000
#define MAX_ENTRIES 4
#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

typedef long code(long turns);

code outer;

struct text {
	char *start; /* at first, any address in it */
	size_t size;
};

static void *checked(void *result)
{
	if (!result || result == MAP_FAILED) {
		perror("loader");
		exit(1);
	}
	return result;
}

static int find_text(struct dl_phdr_info *info, size_t size, void *context)
{
	struct text *text = context;

	(void)size;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uintptr_t start = info->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)text->start - start < segment->p_memsz) {
			text->start = (char *)(start & -PAGE);
			text->size = (start % PAGE + segment->p_memsz + PAGE - 1) & -PAGE;
			return 1;
		}
	}
	return 0;
}

static struct text text_of(code *function)
{
	struct text text = { (char *)function, 0 };

	dl_iterate_phdr(find_text, &text);
	return text;
}

/* Each way replaces the text in one call, since it may be the text that is running. */
static void move(const char *way, struct text text)
{
	int fd = !strcmp(way, "memfd")	? memfd_create("text", 0)
		 : !strcmp(way, "file") ? open("text", O_RDWR | O_CREAT, 0700)
					: -1;

	if (fd >= 0 && (ftruncate(fd, (off_t)text.size) || (*way == 'f' && unlink("text"))))
		exit(1);

	char *copy = checked(mmap(NULL, text.size, RWX, fd < 0 ? ANONYMOUS : MAP_SHARED, fd, 0));

	memcpy(copy, text.start, text.size);
	if (fd >= 0) {
		checked(mmap(text.start, text.size, RWX, MAP_PRIVATE | MAP_FIXED, fd, 0));
	} else if (!strcmp(way, "mremap")) {
		checked(mremap(copy, text.size, text.size, MREMAP_MAYMOVE | MREMAP_FIXED,
			       text.start));
	} else {
		checked(mmap(text.start, text.size, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED,
			     -1, 0));
		memcpy(text.start, copy, text.size);
	}
	mprotect(text.start, text.size, PROT_READ | PROT_EXEC);
}

static code *reuse(void *library, code *function)
{
	/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
	static const char compiled[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
	struct text text = text_of(function);

	dlclose(library);
	checked(mmap(text.start, text.size, RWX, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
	return (code *)memcpy((void *)function, compiled, sizeof(compiled));
}

static code *load(int fd, off_t offset)
{
	const ElfW(Ehdr) *header = checked(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, offset));
	const ElfW(Phdr) *segment = (const void *)((const char *)header + header->e_phoff);
	char *base = checked(mmap(NULL, 64 * PAGE, PROT_NONE, ANONYMOUS, -1, 0));

	for (int i = 0; i < header->e_phnum; i++, segment++)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			checked(mmap(base + (segment->p_vaddr & -PAGE),
				     segment->p_filesz + segment->p_vaddr % PAGE,
				     PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd,
				     offset + (off_t)(segment->p_offset & -PAGE)));
	return (code *)(base + header->e_entry);
}

static int prepare(int argc, char **argv, code **entries)
{
	const char *way = argv[1];

	entries[0] = outer;
	if (!strcmp(way, "load")) {
		for (int i = 3; i < argc; i++)
			entries[i - 3] = load(open(argv[2], O_RDONLY), strtoll(argv[i], NULL, 10));
		return argc - 3;
	}
	if (!strcmp(way, "image")) {
		char *image = checked(mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE,
					   open(argv[2], O_RDONLY), 0));

		entries[0] = (code *)(image + PAGE);
	} else if (strcmp(way, "stay") != 0) {
		void *library = *argv[2] ? checked(dlopen(argv[2], RTLD_NOW)) : NULL;

		if (library)
			entries[0] = (code *)checked(dlsym(library, "outer"));
		if (library && !strcmp(way, "reuse"))
			entries[0] = reuse(library, entries[0]);
		else
			move(way, text_of(entries[0]));
	}
	return 1;
}

int main(int argc, char **argv)
{
	code *entries[MAX_ENTRIES];
	int count = prepare(argc, argv, entries);
	int lingers = getenv("LINGER") != NULL;

	if (lingers && (alarm(60), write(STDOUT_FILENO, "\n", 1) != 1))
		return 1;
	for (int i = 0; i < count; i++)
		for (clock_t end = clock() + CLOCKS_PER_SEC / 40; lingers || clock() < end;)
			entries[i](TURNS);
	return 0;
}
