# The threads that help a caller. Starting and joining one takes longer than scoring a few frames,
# so each lingers for a moment after an errand, in case another follows. An idle process has none.

from posix.unistd cimport usleep

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t*, const void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_atfork(void*, void*, void (*)() noexcept nogil)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    SPINS = 200
    YIELDS = 2000
    NAP_MICROSECONDS = 50
    TRIES_TO_LINGER = SPINS + 500  # about half a millisecond
    SEATS = 512

cdef enum:
    EMPTY, IDLE, BUSY


cdef struct Seat:
    int64_t state  # one of the above, or the address of an errand that is on offer
    char[2 * CACHE_LINE] from_the_next

cdef struct Errand:
    void (*run)(void*) noexcept nogil
    void* argument
    Seat* seat  # NULL if nobody was asked
    int64_t done

cdef Seat[SEATS] seats


cdef void forget_helpers() noexcept nogil:
    """A forked child has none of its parent's threads."""
    memset(seats, 0, sizeof(seats))


pthread_atfork(NULL, NULL, forget_helpers)


cdef inline void pause_for(int64_t tries) noexcept nogil:
    """A long wait may mean that another thread has lost its core, so offer it this one."""
    if tries < SPINS:
        relax()
    elif tries < SPINS + YIELDS:
        sched_yield()
    else:
        usleep(NAP_MICROSECONDS)


cdef void wait_until(int64_t* counter, int64_t value) noexcept nogil:
    cdef int64_t tries = 0
    while load_acquire(counter) < value:
        tries += 1
        pause_for(tries)


cdef void* serve(void* argument) noexcept nogil:
    cdef Seat* seat = <Seat*>argument
    cdef Errand* errand
    cdef int64_t state, tries = 0
    while tries < TRIES_TO_LINGER or not replace_if(&seat.state, IDLE, EMPTY):
        state = load_acquire(&seat.state)
        if state != IDLE and replace_if(&seat.state, state, BUSY):
            errand, tries = <Errand*><size_t>state, 0
            errand.run(errand.argument)
            replace_if(&seat.state, BUSY, IDLE)
            add_release(&errand.done, 1)
        else:
            pause_for(tries)
            tries += 1
    return NULL


cdef int offer(Errand* errand, int first_seat) noexcept nogil:
    """To the next helper that is free, or a new one. Returns the seat at which to search on."""
    cdef int64_t address = <size_t>errand
    cdef pthread_t thread
    cdef int i
    for i in range(first_seat, SEATS):
        if replace_if(&seats[i].state, EMPTY, address):
            if pthread_create(&thread, NULL, serve, &seats[i]):
                replace_if(&seats[i].state, address, EMPTY)
                break
            pthread_detach(thread)
        elif not replace_if(&seats[i].state, IDLE, address):
            continue
        errand.seat = &seats[i]
        return i + 1
    return SEATS


cdef void conclude(Errand* errand) noexcept nogil:
    """Withdraw the offer, or else wait for the helper who took it."""
    if errand.seat and not replace_if(&errand.seat.state, <size_t>errand, IDLE):
        wait_until(&errand.done, 1)
