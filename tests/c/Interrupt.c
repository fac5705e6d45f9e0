// Preloaded into a process, this ends it just before its Nth change to a file or a folder, where N
// is the variable DIE_AT; or from the change FULL_AT on, it has writes find the disk full. If
// NO_LINKS is set, it also plays a file system without hard links.

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names.
#pragma GCC visibility push(default)

/// Says whether the disk is full.
static bool step(void) {
  static long count = 0;
  const char *last = getenv("DIE_AT"), *full = getenv("FULL_AT");
  if (++count == (last ? strtol(last, NULL, 10) : 0))
    _exit(77);
  return full && count >= strtol(full, NULL, 10);
}

ssize_t write(int file, const void *bytes, size_t count) {
  struct stat status;
  // A file in memory has no name, and needs no disk.
  const bool isOnDisk = file > STDERR_FILENO && fstat(file, &status) == 0 && status.st_nlink > 0;
  if (isOnDisk && step()) {
    errno = ENOSPC;
    return -1;
  }
  return syscall(SYS_write, file, bytes, count);
}

int rename(const char *from, const char *to) {
  step();
  return (int)syscall(SYS_rename, from, to);
}

int unlink(const char *path) {
  step();
  return (int)syscall(SYS_unlink, path);
}

int link(const char *from, const char *to) {
  step();
  errno = EPERM;
  return getenv("NO_LINKS") ? -1 : (int)syscall(SYS_link, from, to);
}

#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
