/* SPDX-License-Identifier: MIT */
/* Preloaded, it cuts the file CUT_FILE just after its DWARF is mapped, when no check can see it. */
#undef _FILE_OFFSET_BITS /* which would make the two functions one */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEPT_BYTES (1 << 20)

void *mmap64(void *addr, size_t size, int protection, int flags, int fd, off64_t offset)
{
	void *mapped = (void *)syscall(SYS_mmap, addr, size, protection, flags, fd, offset);
	const char *path = fd >= 0 && flags & MAP_FIXED ? getenv("CUT_FILE") : NULL;

	if (path && truncate(path, KEPT_BYTES) != 0)
		abort();
	return mapped;
}

void *mmap(void *addr, size_t size, int protection, int flags, int fd, off_t offset)
{
	return mmap64(addr, size, protection, flags, fd, offset);
}
