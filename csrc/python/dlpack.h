// DLPack capsules, of both the versioned and the older kind.
#pragma once

#include "python/python.h"

// Describes the capsule's array. The capsule is not consumed: it keeps the memory alive for as
// long as it is held, and its own destructor gives it back.
bool view_of_capsule(PyObject *capsule, subject, bool to_write, view *);

// Refuses an array that passes `storage_end` or, if that is 0, is on unmapped pages, which costs a
// system call. A producer without memory may have added its offset to a null pointer.
bool require_memory(const view *array, uintptr_t storage_end, subject about);

// A capsule for an array on a GPU. `release(owner)` is called once, on any thread, when the
// consumer is done or if this fails.
PyObject *capsule_of_view(const view *, bool versioned, void (*release)(void *), void *owner);
