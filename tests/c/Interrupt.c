// Preloaded into a process, this ends it just before its Nth change to a file or a folder, where N
// is the variable DIE_AT. If NO_LINKS is set, it also plays a file system without hard links.

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names.
#pragma GCC visibility push(default)

static void step(void) {
  static long count = 0;
  const char *last = getenv("DIE_AT");
  if (last && ++count == strtol(last, NULL, 10))
    _exit(77);
}

ssize_t write(int file, const void *bytes, size_t count) {
  if (file > STDERR_FILENO)
    step();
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
