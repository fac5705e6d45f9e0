/// The linker sends here each request to run a static's destructor at exit, LLVM's included. An
/// exit handler could not stop a compile in time: the statics that it has made since are destroyed
/// before any handler that was registered earlier runs.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }
